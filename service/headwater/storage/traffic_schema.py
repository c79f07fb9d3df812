"""The tables of `headwater.monitoring`. A change here needs a file in `migrations/versions`.

Texts and labels are JSON, since PostgreSQL's text refuses NUL. A `model_version` is kept after its
version is deleted, while a row with a `version` is deleted with it.
"""

import sqlalchemy as sa

from headwater.storage.schema import Policy, metadata

monitoring = sa.Table(
    "monitoring",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("secret", sa.Text, nullable=False),  # signs the model's prediction ids
    sa.Column("settings", sa.JSON, nullable=False),
    # When each was last deleted. What a replica recorded before then, it no longer writes.
    sa.Column("traffic_deleted", sa.Double, nullable=False),
    sa.Column("texts_deleted", sa.Double, nullable=False),
    info={"policy": Policy(backup=True, model="model")},
)

# A row for each batch that a replica writes. Later they are merged by minute, and then by hour.
traffic_counts = sa.Table(
    "traffic_counts",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("earliest", sa.Double, nullable=False),
    sa.Column("latest", sa.Double, nullable=False),
    sa.Column("span", sa.Integer, nullable=False),  # the seconds it was merged by; 0 for a batch
    sa.Column("counts", sa.JSON, nullable=False),
    sa.Column("requests", sa.JSON),  # in a batch, each request's time and counts
    sa.Index("ix_traffic_counts_latest", "model", "latest"),
    info={"policy": Policy(backup=False, model="model")},
)

traffic_texts = sa.Table(
    "traffic_texts",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),  # the prediction's
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("model_version", sa.Integer, nullable=False),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("text", sa.JSON, nullable=False),
    sa.Column("text_pair", sa.JSON, nullable=False),
    sa.Column("answer", sa.JSON, nullable=False),
    sa.Column("abstained", sa.Boolean, nullable=False),
    sa.Index("ix_traffic_texts_created", "model", "created", "id"),
    info={"policy": Policy(backup=False, model="model")},
)

traffic_similarities = sa.Table(
    "traffic_similarities",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),  # the prediction's
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("similarity", sa.Double, nullable=False),
    sa.Column("cluster_score", sa.Double, nullable=False),
    sa.Column("unfamiliar", sa.Boolean, nullable=False),
    sa.Column("likeliest", sa.Integer, nullable=False),  # the index of the likeliest label
    # 16 bits of the text's hash: enough to notice repeats, and too few to identify a text.
    sa.Column("checksum", sa.Integer, nullable=False),
    sa.Index("ix_traffic_similarities_created", "model", "created", "id"),
    info={"policy": Policy(backup=False, model="model", version="version")},
)

traffic_disagreements = sa.Table(
    "traffic_disagreements",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),  # the prediction's
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("version", sa.Integer, nullable=False),  # the shadow
    sa.Column("created", sa.Double, nullable=False),
    sa.Column("served", sa.JSON, nullable=False),
    sa.Column("shadow", sa.JSON, nullable=False),
    sa.Index("ix_traffic_disagreements_created", "model", "created", "id"),
    info={"policy": Policy(backup=False, model="model", version="version")},
)

traffic_feedback = sa.Table(
    "traffic_feedback",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),  # the prediction's
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("model_version", sa.Integer, nullable=False),
    sa.Column("created", sa.Double, nullable=False),  # when the prediction was made
    sa.Column("correct", sa.Boolean),  # null if the model abstained
    sa.Index("ix_traffic_feedback_created", "model", "created", "id"),
    info={"policy": Policy(backup=True, model="model")},
)

TRAFFIC_TABLES = (
    traffic_counts,
    traffic_texts,
    traffic_similarities,
    traffic_disagreements,
    traffic_feedback,
)

# Deleting a model then deletes its settings first. That waits for a replica that is writing a
# batch, whose rows would otherwise outlive the model.
for _table in TRAFFIC_TABLES:
    monitoring.add_is_dependent_on(_table)
