"""Add named keys and the history, owners and sizes, and each job's key and turn."""

import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "4"


def upgrade() -> None:
    optional_texts = {
        "datasets": ["owner"],
        "models": ["owner"],
        "versions": ["idempotency_key", "fingerprint"],
        "jobs": ["owner", "key", "key_id"],
    }
    for table, names in optional_texts.items():
        for name in names:
            op.add_column(table, sa.Column(name, sa.Text))
    for table, name in [("datasets", "size"), ("versions", "size"), ("jobs", "turn")]:
        op.add_column(table, sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    op.create_index("ix_versions_idempotency_key", "versions", ["idempotency_key"])
    op.create_index("ix_jobs_turn", "jobs", ["short", "turn"])
    op.create_table(
        "api_keys",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("hash", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("owner", sa.Text),
        sa.Column("models", sa.JSON),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("expires", sa.Double),
        sa.Column("revoked", sa.Double),
        sa.Column("requests_per_minute", sa.Integer),
        sa.Column("max_jobs", sa.Integer),
        sa.Column("max_storage_mb", sa.Double),
    )
    op.create_table(
        "history",
        sa.Column("sequence", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("created", sa.Double, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("key_id", sa.Text),
        sa.Column("job", sa.Text),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("model_name", sa.Text),
        sa.Column("model_version", sa.Integer),
        sa.Column("subject", sa.Text),
        sa.Column("before", sa.JSON),
        sa.Column("after", sa.JSON),
        sa.Column("owner", sa.Text),
        sa.Index("ix_history_model", "model_name", "sequence"),
        sa.Index("ix_history_owner", "owner", "sequence"),
    )
