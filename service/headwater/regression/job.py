"""Fits a regression that was sent with `Prefer: respond-async`, and stores it if it has a name."""

import asyncio
from typing import Any

from headwater.engine.runtime import Runtime
from headwater.jobs.context import REPORT_SECONDS, JobContext
from headwater.regression import operations, saved_fits
from headwater.regression.sample_reader import LoadedSample
from headwater.regression.text_columns import Embedding, embed_texts
from headwater.regression.thread_pool import compute
from headwater.schemas.regressions import RegressionReply

STAGE = "fit"


def run(job: JobContext) -> dict[str, Any]:
    if version := job.published(STAGE):
        return _result(saved_fits.read_fit(job.storage.catalog, version))
    request = operations.RegressionSpec.model_validate(job.spec).request

    def heartbeat() -> None:
        job.report(job.progress.fraction)

    plan = operations.plan_fit(request, job.storage, job.settings)
    reading = compute(plan.read, heartbeat)
    embedding = Embedding(reading.sample)
    if reading.texts:
        embedding = asyncio.run(_embed(job, request.encoder, reading))
    fitted = compute(
        lambda: operations.fit(request, plan, reading, embedding, job.settings, job.report),
        heartbeat,
    )
    if request.name is None:
        return _result(fitted.reply)
    folder = job.scratch / "model"
    folder.mkdir()
    record = saved_fits.write_fit(folder, fitted, request, plan)
    promote = request.promote == "always"
    version = job.publish(
        request.name, saved_fits.KIND, folder, record, stage=STAGE, promote=promote
    )
    return _result(fitted.reply) | {"model": version.name, "version": version.version}


async def _embed(job: JobContext, encoder: str, reading: LoadedSample) -> Embedding:
    runtime = Runtime(job.settings, job.storage, job.kinds())
    task = asyncio.create_task(embed_texts(runtime, encoder, reading.sample, reading.texts))
    try:
        while not task.done():
            job.report(0)
            await asyncio.wait([task], timeout=REPORT_SECONDS)
        return task.result()
    finally:
        task.cancel()
        await runtime.close()


def _result(reply: RegressionReply) -> dict[str, Any]:
    return reply.model_dump(mode="json") | {"metrics": saved_fits.metrics(reply)}
