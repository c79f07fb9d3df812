"""Classify, tag, score or embed a data set's column, and store the result as a new data set."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

import polars as pl

from headwater.bulk.frequencies import open_counts
from headwater.bulk.operations import FLAGS, Columns
from headwater.bulk.plan import BATCH_INPUTS, Plan, plan_for
from headwater.bulk.results import Results
from headwater.engine.runtime import Runtime
from headwater.jobs.context import JobContext, with_heartbeat
from headwater.jobs.parts import PARTS_SHARE
from headwater.schemas.bulk import REQUESTS, BulkResult, BulkSpec, Provenance
from headwater.tables.sources import open_dataset, store_frame
from headwater.tables.table import quoted
from headwater.version import __version__
from headwater_models.notices import Notice


def run(job: JobContext) -> dict[str, Any]:
    spec = BulkSpec.model_validate(job.spec)
    request = REQUESTS[spec.operation].model_validate(spec.request)
    table = open_dataset(job.storage.datasets, request.dataset)
    counts = open_counts(job.storage.datasets, request) if spec.part is None else None
    plan = plan_for(table, request, job.settings, counts)
    if spec.part is not None:
        _, [results] = asyncio.run(_compute(job, plan, [spec.parts[spec.part]]))
        results.checkpoint()
        return {}
    # The parts have run by now. Any batch whose checkpoint is missing is computed here.
    trial, parts = asyncio.run(_compute(job, plan, spec.parts or [(0, len(plan))]))

    answered = trial.answered
    precisions = set().union(*(part.precisions for part in parts)) or {answered.precision}
    notices = {code: notice for part in parts for code, notice in part.notices.items()}
    options = request.model_dump(exclude={"dataset", "model", "name"}) | trial.options
    provenance = Provenance(
        operation=spec.operation,
        job=job.id,
        dataset=request.dataset,
        dataset_sha256=table.sha256,
        frequency_sha256=counts.sha256 if counts else None,
        source=job.storage.catalog.resolve(request.model).source,
        options=options,
        headwater_version=__version__,
        precision=", ".join(sorted(precisions)),
        **answered.model_dump(include={"model", "version", "revision"}),
    )
    names = [request.prefix + name for name in trial.frame.columns + plan.columns]
    flagged: Counter[str] = Counter()

    def pieces() -> Iterator[pl.DataFrame]:
        for frame in plan.arrange(chain(*parts)):
            job.report(PARTS_SHARE)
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
        notices=[*plan.notices, *notices.values(), *_notices(flagged, names, added)],
    ).model_dump()


async def _compute(
    job: JobContext, plan: Plan, ranges: list[tuple[int, int]]
) -> tuple[Columns, list[Results]]:
    """Run the trial, and those batches in the ranges that have no checkpoint."""
    settings = job.settings.model_copy(update={"max_inputs": BATCH_INPUTS})
    runtime = Runtime(settings, job.storage, job.kinds())
    parts = [Results(job.scratch, job, start, stop) for start, stop in ranges]
    total = sum(stop - start for start, stop in ranges)

    def heartbeat() -> None:  # one long text can take minutes
        done = sum(part.next - start for part, (start, _) in zip(parts, ranges, strict=True))
        job.report(done / total * PARTS_SHARE)
        if job.checkpoint_due():
            for part in parts:
                part.checkpoint()

    try:
        trial = await with_heartbeat(plan.trial.run(runtime), heartbeat)
        for part, (_, stop) in zip(parts, ranges, strict=True):
            for index in range(part.next, stop):
                found = await with_heartbeat(plan.batch(index).run(runtime), heartbeat)
                # Overflow notices count a single batch. The job makes its own from all rows.
                notices = [one for one in found.answered.notices if one.code not in FLAGS]
                part.add(found.frame, notices, found.answered.precision)
        return trial, parts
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
