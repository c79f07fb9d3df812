"""Evaluates a classifier on a data set."""

from typing import Any

from headwater.classifiers.evaluation import EvaluationSpec, evaluate
from headwater.jobs.context import JobContext
from headwater_models.training.train import memory_advice


def run(job: JobContext) -> dict[str, Any]:
    request = EvaluationSpec.model_validate(job.spec).request
    with memory_advice():
        return evaluate(request, job.storage, job.settings, job.report).model_dump(mode="json")
