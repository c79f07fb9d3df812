"""The module that runs each kind of job. The keys are stored, so they never change."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from headwater.engine.kind import Kinds

# Each module has `run(job)`, which must be safe to run twice, and is imported on first use.
JOB_MODULES = {
    "bulk": "headwater.bulk.job",
    "classifier": "headwater.classifiers.training_job",
    "erasure": "headwater.erasures.job",
    "evaluation": "headwater.classifiers.evaluation_job",
    "import_model": "headwater.versions.import_job",
    "language_model": "headwater.language_models.training_job",
    "minimal_pairs": "headwater.language_models.minimal_pairs",
    "pool": "headwater.labelling.pool_job",
    "ranks": "headwater.worker.ranks_job",
    "regression": "headwater.regression.job",
    "tagger": "headwater.taggers.training_job",
    "tagger_evaluation": "headwater.taggers.evaluation",
    "version_upload": "headwater.version_uploads.job",
}


def model_kinds() -> "Kinds":
    """Imported on first use, so that an idle worker does not load torch."""
    from headwater.kinds import KINDS

    return KINDS
