"""Fits a regression that was sent with `Prefer: respond-async`, and stores it if it has a name."""

import asyncio
from typing import Any

from headwater.analysis import regressions, stored
from headwater.analysis.embedding import Embedding, embed_texts
from headwater.analysis.reading import Reading
from headwater.analysis.workbench import compute
from headwater.inference.runtime import Runtime
from headwater.schemas.regressions import RegressionReply
from headwater.worker.context import REPORT_SECONDS, JobContext

STAGE = "fit"


def run(job: JobContext) -> dict[str, Any]:
    if version := job.published(STAGE):
        return _result(stored.read_fit(job.storage.catalog, version))
    request = regressions.RegressionSpec.model_validate(job.spec).request

    def heartbeat() -> None:
        job.report(job.progress.fraction)

    study = regressions.plan_fit(request, job.storage, job.settings)
    reading = compute(study.read, heartbeat)
    embedding = Embedding(reading.sample)
    if reading.texts:
        embedding = asyncio.run(_embed(job, request.encoder, reading))
    fitted = compute(
        lambda: regressions.fit(request, study, reading, embedding, job.settings, job.report),
        heartbeat,
    )
    if request.name is None:
        return _result(fitted.reply)
    folder = job.scratch / "model"
    folder.mkdir()
    record = stored.write_fit(folder, fitted, request, study)
    promote = request.promote == "always"
    version = job.publish(request.name, stored.KIND, folder, record, stage=STAGE, promote=promote)
    return _result(fitted.reply) | {"model": version.name, "version": version.version}


async def _embed(job: JobContext, encoder: str, reading: Reading) -> Embedding:
    runtime = Runtime(job.settings, job.storage)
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
    return reply.model_dump(mode="json") | {"metrics": stored.metrics(reply)}
