"""Record when each model and version last changed, index jobs by age, and erase inline rows."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    for table in ("models", "versions"):
        column = sa.Column("generation", sa.BigInteger, nullable=False, server_default="0")
        op.add_column(table, column)
    op.create_index("ix_versions_generation", "versions", ["generation"])
    op.create_index("ix_jobs_created", "jobs", ["created"])

    jobs = sa.table("jobs", *map(sa.column, ("id", "kind", "status")), sa.column("spec", sa.JSON))
    connection = op.get_bind()
    ended = jobs.c.kind == "regression", jobs.c.status.not_in(["queued", "running"])
    for id in connection.scalars(sa.select(jobs.c.id).where(*ended)).all():
        spec = connection.scalars(sa.select(jobs.c.spec).where(jobs.c.id == id)).one()
        if spec["request"].get("rows"):
            spec["request"]["rows"] = None
            connection.execute(jobs.update().where(jobs.c.id == id).values(spec=spec))
