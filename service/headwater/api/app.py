"""Builds the FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI
from prometheus_client import CollectorRegistry
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from headwater.api import error_codes
from headwater.api.errors import on_http_error
from headwater.api.metrics import register_metrics
from headwater.api.middleware import RequestMiddleware
from headwater.api.receiving import BufferBudget
from headwater.api.routes import (
    attention,
    bulk,
    classifiers,
    classify,
    completions,
    console,
    correlations,
    datasets,
    effects,
    embeddings,
    erasures,
    evaluations,
    health,
    huggingface,
    jobs,
    keys,
    labelling,
    language,
    language_models,
    models,
    monitoring,
    predict,
    regressions,
    reports,
    rerank,
    taggers,
    tokens,
    version_uploads,
    word_vectors,
)
from headwater.engine.runtime import Runtime
from headwater.jobs.queue import JobQueue
from headwater.kinds import KINDS
from headwater.monitoring.recorder import Recorder
from headwater.settings import Settings
from headwater.storage.store import Storage
from headwater.version import __version__

# In the order of the API reference.
ROUTERS = (
    datasets.router,
    classifiers.router,
    classify.router,
    rerank.router,
    monitoring.router,
    labelling.router,
    taggers.router,
    regressions.router,
    effects.router,
    predict.router,
    correlations.router,
    language.router,
    completions.router,
    tokens.router,
    language_models.router,
    attention.router,
    embeddings.router,
    word_vectors.router,
    bulk.router,
    jobs.router,
    models.router,
    evaluations.router,
    reports.router,
    version_uploads.router,
    keys.router,
    erasures.router,
    huggingface.router,
    health.router,
    console.router,
)


class Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        schema = super().openapi()
        schema["components"]["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
        schema["info"]["description"] = f"## Error codes\n\n{error_codes.as_markdown()}"
        return schema


def create_app(settings: Settings, storage: Storage) -> FastAPI:
    jobs = JobQueue(settings, storage)
    registry = CollectorRegistry()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        runtime = app.state.runtime = Runtime(settings, storage, KINDS)
        recorder = app.state.recorder = Recorder(runtime)
        register_metrics(registry, runtime, jobs, recorder)
        await runtime.start()
        recorder.start()
        yield
        await recorder.close()
        await runtime.close()

    app = Application(
        title="Headwater",
        summary="Train it, serve it, look inside it.",
        version=__version__,
        root_path=settings.root_path.rstrip("/"),
        lifespan=lifespan,
        docs_url=None,  # the console serves /docs, with no CDN
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: on_http_error},
        telemetry={"tracing": False, "metrics": False, "logs": False},  # its logs quote inputs
    )
    app.state.settings = settings
    app.state.storage = storage
    app.state.jobs = jobs
    app.state.buffers = BufferBudget(settings.max_buffered_bytes)
    app.state.metrics = registry
    app.add_middleware(RequestMiddleware, registry=registry)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["*"],
        )
    for router in ROUTERS:
        app.include_router(router)
    return app
