"""Add labels, suggestions and the vectors of pools, and mark the jobs that are short."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("short", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_table(
        "labels",
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("sequence", sa.BigInteger, primary_key=True),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("text_key", sa.BigInteger, nullable=False),
        sa.Column("copy_key", sa.BigInteger),
        sa.Column("text", sa.JSON, nullable=False),
        sa.Column("labels", sa.Text, nullable=False),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("labeller", sa.Text),
        sa.Column("prediction_id", sa.Text),
        sa.Column("reason", sa.Text),
        sa.Column("dataset", sa.Text),
        sa.UniqueConstraint("id", name="labels_once_per_id"),
        sa.Index("ix_labels_text", "model", "text_key", "sequence"),
    )
    op.create_table(
        "suggestions",
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("copy_key", sa.BigInteger, primary_key=True),
        sa.Column("reason", sa.Text),
        sa.Column("dataset", sa.Text),
        sa.Column("labeller", sa.Text),
        sa.Column("offered", sa.Double, nullable=False),
        sa.Column("skipped", sa.Boolean, nullable=False),
    )
    op.create_table(
        "pool_parts",
        sa.Column("pool", sa.Text, primary_key=True),
        sa.Column("part", sa.Integer, primary_key=True),
        sa.Column("dataset", sa.Text, nullable=False),
        sa.Column("model", sa.Text),
        sa.Column("version", sa.Integer),
        sa.Column("artifact", sa.Text, nullable=False),
    )
