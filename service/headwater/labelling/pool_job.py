"""Embeds a large pool. Each part is stored as it is finished, so a retry goes on from there."""

import asyncio
from typing import Any, Literal

from pydantic import BaseModel

from headwater.embeddings.pools import PoolTexts
from headwater.engine.runtime import Runtime
from headwater.jobs.context import JobContext, with_heartbeat
from headwater.labelling.vectors import Embedder
from headwater.schemas.labelling import EmbeddedPool
from headwater.tables.sources import open_dataset

KIND = "pool"


class PoolRequest(BaseModel):
    model: str
    """With its version."""
    dataset: str
    text_column: str
    text_pair_column: str | None


class PoolSpec(BaseModel):
    format: Literal[1] = 1
    pool: str
    """Its id, by which a later request finds this job."""
    request: PoolRequest


def run(job: JobContext) -> dict[str, Any]:
    return asyncio.run(_embed(job, PoolSpec.model_validate(job.spec).request)).model_dump()


async def _embed(job: JobContext, request: PoolRequest) -> EmbeddedPool:
    runtime, fractions = Runtime(job.settings, job.storage, job.kinds()), [0.0]

    def heartbeat() -> None:
        job.report(fractions[-1])
        if job.checkpoint_due():  # only to show progress, which resets the count of crashes
            job.save("progress", lambda folder: (folder / "progress").touch())

    try:
        embedder = Embedder(runtime, await runtime.model(request.model, "classify"))
        pool = embedder.pool(request.dataset, request.text_column, request.text_pair_column)
        texts = PoolTexts.of(open_dataset(job.storage.datasets, request.dataset), pool)
        await with_heartbeat(embedder.embed_pool(texts, fractions.append), heartbeat)
    finally:
        await runtime.close()
    version = embedder.served.version
    return EmbeddedPool(
        model=version.name, version=version.version, dataset=pool.dataset, texts=len(texts.order)
    )
