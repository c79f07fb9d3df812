"""Add monitoring settings, and the tables of recorded traffic."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.create_table(
        "monitoring",
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("secret", sa.Text, nullable=False),
        sa.Column("settings", sa.JSON, nullable=False),
        sa.Column("traffic_deleted", sa.Double, nullable=False),
        sa.Column("texts_deleted", sa.Double, nullable=False),
    )
    op.create_table(
        "traffic_counts",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("earliest", sa.Double, nullable=False),
        sa.Column("latest", sa.Double, nullable=False),
        sa.Column("span", sa.Integer, nullable=False),
        sa.Column("counts", sa.JSON, nullable=False),
        sa.Column("requests", sa.JSON),
    )
    op.create_index("ix_traffic_counts_latest", "traffic_counts", ["model", "latest"])
    _create_by_prediction(
        "traffic_texts",
        "model_version",
        sa.Column("text", sa.JSON, nullable=False),
        sa.Column("text_pair", sa.JSON, nullable=False),
        sa.Column("answer", sa.JSON, nullable=False),
        sa.Column("abstained", sa.Boolean, nullable=False),
    )
    _create_by_prediction(
        "traffic_similarities",
        "version",
        sa.Column("similarity", sa.Double, nullable=False),
        sa.Column("cluster_score", sa.Double, nullable=False),
        sa.Column("unfamiliar", sa.Boolean, nullable=False),
        sa.Column("likeliest", sa.Integer, nullable=False),
        sa.Column("checksum", sa.Integer, nullable=False),
    )
    _create_by_prediction(
        "traffic_disagreements",
        "version",
        sa.Column("served", sa.JSON, nullable=False),
        sa.Column("shadow", sa.JSON, nullable=False),
    )
    _create_by_prediction("traffic_feedback", "model_version", sa.Column("correct", sa.Boolean))


def _create_by_prediction(name: str, version: str, *columns: sa.Column[Any]) -> None:
    op.create_table(
        name,
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column(version, sa.Integer, nullable=False),
        sa.Column("created", sa.Double, nullable=False),
        *columns,
    )
    op.create_index(f"ix_{name}_created", name, ["model", "created", "id"])
