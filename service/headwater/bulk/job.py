"""Classify, tag, score or embed a data set's column, and store the result as a new data set."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

import polars as pl

from headwater.bulk.operations import FLAGS, Columns
from headwater.bulk.parts import Parts
from headwater.bulk.plan import BATCH_INPUTS, Plan, plan_for
from headwater.engine.runtime import Runtime
from headwater.jobs.context import JobContext, with_heartbeat
from headwater.schemas.bulk import REQUESTS, BulkResult, BulkSpec, Provenance
from headwater.tables.sources import open_dataset, store_frame
from headwater.tables.table import quoted
from headwater.version import __version__
from headwater_models.notices import Notice

_COMPUTING = 0.98  # the share of the job that comes before storing


def run(job: JobContext) -> dict[str, Any]:
    spec = BulkSpec.model_validate(job.spec)
    request = REQUESTS[spec.operation].model_validate(spec.request)
    table = open_dataset(job.storage.datasets, request.dataset)
    plan = plan_for(table, request, job.settings)
    parts = Parts(job.scratch, job)
    trial = asyncio.run(_compute(job, plan, parts))

    answered = trial.answered
    options = request.model_dump(exclude={"dataset", "model", "name"}) | trial.options
    provenance = Provenance(
        operation=spec.operation,
        job=job.id,
        dataset=request.dataset,
        dataset_sha256=table.sha256,
        source=job.storage.catalog.resolve(request.model).source,
        options=options,
        headwater_version=__version__,
        **answered.model_dump(include={"model", "version", "revision", "precision"}),
    )
    names = [request.prefix + name for name in trial.frame.columns]
    flagged: Counter[str] = Counter()

    def pieces() -> Iterator[pl.DataFrame]:
        for frame in plan.arrange(parts):
            job.report(_COMPUTING)
            flagged.update({flag: int(frame[flag].sum()) for flag in FLAGS})
            yield frame.rename(dict(zip(frame.columns, names, strict=True)))
        job.seal()

    # The id comes from the job's, so a retry cannot store a second data set.
    dataset = store_frame(
        job.storage.datasets,
        pieces(),
        beside=table,
        scratch=job.scratch,
        name=request.name,
        id=job.id.replace("job_", "ds_"),
        provenance=provenance.model_dump(mode="json"),
    )
    added = [column.name for column in dataset.columns[len(table.columns) :]]
    return BulkResult(
        dataset=dataset.id,
        rows=dataset.rows,
        columns=added,
        provenance=provenance,
        notices=[*plan.notices, *parts.notices.values(), *_notices(flagged, names, added)],
    ).model_dump()


async def _compute(job: JobContext, plan: Plan, parts: Parts) -> Columns:
    """Run the batches that no earlier attempt finished. Returns the trial's columns."""
    settings = job.settings.model_copy(update={"max_inputs": BATCH_INPUTS})
    runtime = Runtime(settings, job.storage, job.kinds())
    done = 0.0

    def heartbeat() -> None:  # one long text can take minutes
        job.report(done * _COMPUTING)
        parts.checkpoint()

    try:
        batches = plan.batches()
        for batch in islice(batches, len(parts)):
            done = batch.fraction
        trial = await with_heartbeat(plan.trial.run(runtime), heartbeat)
        for batch in batches:
            found = await with_heartbeat(batch.run(runtime), heartbeat)
            # Overflow notices count a single batch. The job makes its own from all rows.
            parts.add(found.frame, [n for n in found.answered.notices if n.code not in FLAGS])
            done = batch.fraction
        return trial
    finally:
        await runtime.close()


def _notices(flagged: Counter[str], wanted: list[str], added: list[str]) -> list[Notice]:
    notices = [
        Notice(flag, f"The text of {count:,} of the rows did not fit the model, and was {flag}.")
        for flag, count in flagged.items()
        if count
    ]
    if renamed := [got for name, got in zip(wanted, added, strict=True) if got != name]:
        message = (
            f"Some new columns' names were taken, so they are {quoted(renamed)}. See `prefix`."
        )
        notices.append(Notice("renamed_columns", message))
    return notices
