"""Check a bulk request while its caller waits."""

import asyncio
from itertools import pairwise

from starlette.concurrency import run_in_threadpool

from headwater.bulk.frequencies import open_counts
from headwater.bulk.plan import plan_for
from headwater.bulk.regions import refuse_gaps
from headwater.engine.runtime import Runtime
from headwater.schemas.bulk import BulkRequest, BulkScoreRequest, BulkSpec, Operation
from headwater.tables.sources import open_dataset

MAX_PARTS = 128


async def prepare(runtime: Runtime, operation: Operation, request: BulkRequest) -> BulkSpec:
    """The job's spec, after a trial run. The model's version is pinned."""
    storage, settings = runtime.storage, runtime.settings
    request = request.model_copy(update={"model": storage.catalog.resolve(request.model).key})
    table = await run_in_threadpool(open_dataset, storage.datasets, request.dataset)
    counts = await run_in_threadpool(open_counts, storage.datasets, request)
    plan = await asyncio.to_thread(plan_for, table, request, settings, counts)
    if isinstance(request, BulkScoreRequest) and not request.allow_gaps:
        refuse_gaps(plan.notices)
    trial = await plan.trial.run(runtime)
    width = len(table.columns) + trial.frame.width + len(plan.columns)
    settings.enforce("max_columns", width, param="dataset")
    parts = _split(len(plan), settings.bulk_part_batches)
    return BulkSpec(operation=operation, request=request.model_dump(mode="json"), parts=parts)


def _split(batches: int, smallest: int) -> list[tuple[int, int]]:
    """Ranges of nearly equal size, or none if there would be only one."""
    count = min(batches // smallest, MAX_PARTS)
    return list(pairwise(at * batches // count for at in range(count + 1))) if count > 1 else []
