"""Fits a regression that was sent with `Prefer: respond-async`, and stores it if it has a name."""

import asyncio
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel

from headwater.engine.runtime import Runtime
from headwater.jobs.context import JobContext, with_heartbeat
from headwater.regression import operations, saved_fits
from headwater.regression.context import Context
from headwater.regression.thread_pool import AnalysisPool
from headwater.schemas.regressions import RegressionReply, RegressionRequest

STAGE = "fit"
POLL_SECONDS = 0.1


class RegressionSpec(BaseModel):
    """A job's spec. Every later release must be able to read it."""

    format: Literal[1] = 1
    name: str | None
    request: RegressionRequest


def run(job: JobContext) -> dict[str, Any]:
    version = job.published(STAGE)
    reply = saved_fits.read_fit(job.storage.catalog, version) if version else asyncio.run(_fit(job))
    return reply.model_dump(mode="json") | {"metrics": saved_fits.metrics(reply)}


async def _fit(job: JobContext) -> RegressionReply:
    request, fractions = RegressionSpec.model_validate(job.spec).request, [0.0]
    # One thread, because a worker leaves BLAS its own threads.
    pool = AnalysisPool(job.settings.model_copy(update={"threads": 1}))
    context = Context(Runtime(job.settings, job.storage, job.kinds()), pool)
    publish = partial(job.publish_with_decision, stage=STAGE)
    fit = operations.fit(context, request, publish, progress=fractions.append)
    try:
        return await with_heartbeat(fit, lambda: job.report(fractions[-1]), POLL_SECONDS)
    finally:
        await context.runtime.close()
