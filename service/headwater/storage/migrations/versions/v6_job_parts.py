"""Let a job have parts."""

import sqlalchemy as sa
from alembic import op

revision = "6"
down_revision = "5"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("parent", sa.Text))
    op.create_index("ix_jobs_parent", "jobs", ["parent"])
