"""Record the time of the latest erasure."""

import sqlalchemy as sa
from alembic import op

revision = "7"
down_revision = "6"


def upgrade() -> None:
    op.add_column(
        "installation", sa.Column("erased", sa.Double, nullable=False, server_default="0")
    )
