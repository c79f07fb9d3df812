"""Probes and metrics."""

from anyio import CapacityLimiter
from anyio.to_thread import run_sync
from fastapi import Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.responses import PlainTextResponse

from headwater.api.dependencies import RuntimeDep, StorageDep
from headwater.api.metrics import metrics_text
from headwater.api.routing import resource
from headwater.errors import UnavailableError
from headwater.schemas.base import ErrorReply
from headwater.schemas.health import Health, Readiness
from headwater.storage.callers import NOBODY, current_caller
from headwater.version import __version__

router = resource("Service")
_METRICS_THREADS = CapacityLimiter(2)  # its own, since an outage can fill the shared pool


@router.get("/healthz", summary="Is the process alive?")
async def health() -> Health:
    """Needs no key."""
    return Health(version=__version__)


@router.get(
    "/readyz",
    summary="Can it answer?",
    responses={503: {"model": ErrorReply, "description": "Stored models are still loading."}},
)
async def readiness(request: Request, runtime: RuntimeDep, storage: StorageDep) -> Readiness:
    """200 once stored models are loaded. It stays 200, as `degraded`, while the database or the
    file store is unavailable or a model failed to load, because loaded models still answer.
    Needs no key."""
    if not (runtime.ready and await request.app.state.process.others_ready()):
        raise UnavailableError("Stored models are still loading.", code="loading")
    database = storage.catalog.connected and storage.database.available
    store, failures = storage.artifacts.available, dict(runtime.failures)
    shown = {name: why for name, why in failures.items() if storage.catalog.may_call(name)}
    return Readiness(
        status="ready" if database and store and not failures else "degraded",
        database=database,
        store=store,
        failed_models=None if current_caller.get() is NOBODY else shown,
    )


@router.get("/metrics", summary="Prometheus metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Latency by route, requests by key, the model thread's queue and batches, jobs, and memory.

    A member, or a key for named models, gets no series of other keys or of their models.
    """
    process = request.app.state.process
    counted = await process.metrics()
    text = await run_sync(metrics_text, counted, process.storage_metrics, limiter=_METRICS_THREADS)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
