"""The database's tables as they are today. A change here needs a file in `migrations/versions`."""

import sqlalchemy as sa

metadata = sa.MetaData()

# One row. `generation` changes with the registry, so that a replica polls one number.
installation = sa.Table(
    "installation",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("generation", sa.BigInteger, nullable=False),
)

datasets = sa.Table(
    "datasets",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.JSON, nullable=False),  # JSON, since PostgreSQL's text refuses NUL
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("sha256", sa.Text, nullable=False),
    sa.Column("artifact", sa.Text, nullable=False),
    sa.Column("description", sa.JSON, nullable=False),
)

# A row outlives its versions, so that `name@3` never comes to mean other weights.
models = sa.Table(
    "models",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("live_version", sa.Integer),
    sa.Column("last_version", sa.Integer, nullable=False),
)

versions = sa.Table(
    "versions",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("artifact", sa.Text, nullable=False),
    sa.Column("record", sa.JSON, nullable=False),
    sa.Column("needs", sa.Text),  # `name@version` of the stored model whose weights this one uses
    sa.Column("job_id", sa.Text),
    sa.Column("stage", sa.Text),
    sa.UniqueConstraint("job_id", "stage", name="versions_once_per_stage"),
)

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("name", sa.Text),
    sa.Column("spec", sa.JSON, nullable=False),
    sa.Column("served", sa.JSON, nullable=False),  # the `--model` flags of the API that took it
    sa.Column("idempotency_key", sa.Text),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False, index=True),
    sa.Column("progress", sa.JSON),
    sa.Column("result", sa.JSON),
    sa.Column("error", sa.JSON),
    sa.Column("attempts", sa.Integer, nullable=False),  # only the latest attempt may write
    sa.Column("crashes", sa.Integer, nullable=False),
    sa.Column("sealed", sa.Boolean, nullable=False),  # its work is published: too late to cancel
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("started", sa.Double),
    sa.Column("finished", sa.Double),
    sa.UniqueConstraint("idempotency_key", name="jobs_once_per_key"),
)

checkpoints = sa.Table(
    "checkpoints",
    metadata,
    sa.Column("job_id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("artifact", sa.Text, nullable=False),
    sa.Column("fraction", sa.Double, nullable=False),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("seen", sa.Double, nullable=False),  # on the database's clock
)
