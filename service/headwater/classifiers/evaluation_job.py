"""Evaluates a classifier on a data set."""

from typing import Any

from headwater.classifiers.evaluation import EvaluationSpec, evaluate
from headwater.jobs.context import JobContext
from headwater_models.training.train import memory_advice


def run(job: JobContext) -> dict[str, Any]:
    spec = EvaluationSpec.model_validate(job.spec)
    request = spec.request.model_copy(update={"include_trained": True} if spec.format == 1 else {})
    with memory_advice():
        return evaluate(request, job).model_dump(mode="json")
