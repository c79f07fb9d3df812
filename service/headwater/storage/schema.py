"""The database's tables. A change here needs a file in `migrations/versions`."""

from dataclasses import dataclass

import sqlalchemy as sa

metadata = sa.MetaData()


@dataclass(frozen=True)
class Policy:
    """How backup, restore, the orphan sweep and deletions treat a table's rows."""

    backup: bool
    files: tuple[str, ...] = ()
    """The columns that hold artifact keys."""
    model: str | None = None
    """The column that names the model with which the row is deleted."""
    version: str | None = None
    """With `model`, the column that names the version with which the row is deleted."""
    dataset: str | None = None
    """The column that names the data set with which the row is deleted."""


def policies() -> list[tuple[sa.Table, Policy]]:
    """Every table with its policy, in an order that satisfies foreign keys."""
    return [(table, table.info["policy"]) for table in metadata.sorted_tables]


# One row. `generation` goes up with each change to the registry or a key; replicas poll it.
installation = sa.Table(
    "installation",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("generation", sa.BigInteger, nullable=False),
    # The time of the latest erasure. Texts that a replica recorded before it are no longer written.
    sa.Column("erased", sa.Double, nullable=False, server_default="0"),
    info={"policy": Policy(backup=False)},
)


def _owner() -> sa.Column[str]:
    """The `owner` of the member's key that made the row. Null if an admin made it."""
    return sa.Column("owner", sa.Text)


def _size() -> sa.Column[int]:
    """The bytes of the row's files, for quotas. 0 in a row from before there were members."""
    return sa.Column("size", sa.BigInteger, nullable=False, server_default="0")


datasets = sa.Table(
    "datasets",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.JSON, nullable=False),  # JSON, since PostgreSQL's text refuses NUL
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("sha256", sa.Text, nullable=False),
    sa.Column("artifact", sa.Text, nullable=False),
    sa.Column("description", sa.JSON, nullable=False),
    _owner(),
    _size(),
    info={"policy": Policy(backup=True, files=("artifact",))},
)


def _generation(*, index: bool = False) -> sa.Column[int]:
    """The generation in which the row last changed, so that a replica rereads only such rows."""
    coming = sa.select(installation.c.generation + 1).scalar_subquery()
    return sa.Column(
        "generation",
        sa.BigInteger,
        nullable=False,
        index=index,
        default=coming,
        onupdate=coming,
        server_default="0",
        info={"backup": False},
    )


# The row is kept when its model is deleted, so that a version number is never reused.
models = sa.Table(
    "models",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("live_version", sa.Integer),
    sa.Column("last_version", sa.Integer, nullable=False),
    _owner(),
    _generation(),
    info={"policy": Policy(backup=True)},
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
    sa.Column("idempotency_key", sa.Text, index=True),  # of a request that stored it without a job
    sa.Column("fingerprint", sa.Text),
    _size(),
    _generation(index=True),
    sa.UniqueConstraint("job_id", "stage", name="versions_once_per_stage"),
    info={"policy": Policy(backup=True, files=("artifact",), model="name", version="version")},
)

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("name", sa.Text),
    sa.Column("spec", sa.JSON, nullable=False),
    sa.Column("served", sa.JSON, nullable=False),  # the submitting API's `--model` flags
    sa.Column("idempotency_key", sa.Text),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False, index=True),
    sa.Column("progress", sa.JSON),
    sa.Column("result", sa.JSON),
    sa.Column("error", sa.JSON),
    sa.Column("attempts", sa.Integer, nullable=False),  # only the latest attempt may write
    sa.Column("crashes", sa.Integer, nullable=False),
    sa.Column("sealed", sa.Boolean, nullable=False),  # true once it is too late to cancel
    sa.Column("short", sa.Boolean, nullable=False, server_default=sa.false()),  # its queue
    sa.Column("created", sa.Double, nullable=False, index=True),
    sa.Column("started", sa.Double),
    sa.Column("finished", sa.Double),
    _owner(),
    sa.Column("key", sa.Text),  # the name of the API key that submitted it
    sa.Column("key_id", sa.Text),
    sa.Column("turn", sa.BigInteger, nullable=False, server_default="0"),  # see jobs/turns.py
    sa.Column("parent", sa.Text, index=True),  # see jobs/parts.py
    sa.UniqueConstraint("idempotency_key", name="jobs_once_per_key"),
    sa.Index("ix_jobs_turn", "short", "turn"),
    info={"policy": Policy(backup=True)},
)

NOT_A_PART = jobs.c.parent.is_(None)

# Not backed up: after a restore, an unfinished job starts over.
checkpoints = sa.Table(
    "checkpoints",
    metadata,
    sa.Column("job_id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("artifact", sa.Text, nullable=False),
    sa.Column("fraction", sa.Double, nullable=False),
    info={"policy": Policy(backup=False, files=("artifact",))},
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("seen", sa.Double, nullable=False),  # last heartbeat, on the database's clock
    info={"policy": Policy(backup=False)},
)

# A label holds its own copy of its text, so it stays when a data set is deleted.
labels = sa.Table(
    "labels",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("sequence", sa.BigInteger, primary_key=True),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("text_key", sa.BigInteger, nullable=False),  # shared by the entries of one text
    sa.Column("copy_key", sa.BigInteger),  # null without a text
    sa.Column("text", sa.JSON, nullable=False),  # [text, text_pair], or JSON's null
    sa.Column("labels", sa.Text, nullable=False),  # a JSON list, as text so that it can be grouped
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("labeller", sa.Text),
    sa.Column("prediction_id", sa.Text),
    sa.Column("reason", sa.Text),
    sa.Column("dataset", sa.Text),
    sa.UniqueConstraint("id", name="labels_once_per_id"),
    sa.Index("ix_labels_text", "model", "text_key", "sequence"),
    info={"policy": Policy(backup=True, model="model")},
)

# The texts that were offered for labelling or were skipped, by their hashes alone.
suggestions = sa.Table(
    "suggestions",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("copy_key", sa.BigInteger, primary_key=True),
    sa.Column("reason", sa.Text),
    sa.Column("dataset", sa.Text),
    sa.Column("labeller", sa.Text),
    sa.Column("offered", sa.Double, nullable=False),
    sa.Column("skipped", sa.Boolean, nullable=False),
    info={"policy": Policy(backup=True, model="model", dataset="dataset")},
)

# Not backed up: vectors are large, and are computed again when they are next needed.
pool_parts = sa.Table(
    "pool_parts",
    metadata,
    sa.Column("pool", sa.Text, primary_key=True),
    sa.Column("part", sa.Integer, primary_key=True),
    sa.Column("dataset", sa.Text, nullable=False),
    sa.Column("model", sa.Text),  # with `version`, the encoder if it is a stored one
    sa.Column("version", sa.Integer),
    sa.Column("artifact", sa.Text, nullable=False),
    info={
        "policy": Policy(
            backup=False, files=("artifact",), model="model", version="version", dataset="dataset"
        )
    },
)

api_keys = sa.Table(
    "api_keys",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("hash", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("owner", sa.Text),  # a member's own id, or the `owner` of the key that it replaced
    sa.Column("models", sa.JSON),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("expires", sa.Double),
    sa.Column("revoked", sa.Double),
    sa.Column("requests_per_minute", sa.Integer),
    sa.Column("max_jobs", sa.Integer),
    sa.Column("max_storage_mb", sa.Double),
    info={"policy": Policy(backup=True)},
)

# An entry outlives what it is about.
history = sa.Table(
    "history",
    metadata,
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
    sa.Column("owner", sa.Text),  # of what the entry is about
    sa.Index("ix_history_model", "model_name", "sequence"),
    sa.Index("ix_history_owner", "owner", "sequence"),
    info={"policy": Policy(backup=True)},
)
