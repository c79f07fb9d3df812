"""Probes and metrics."""

from anyio import CapacityLimiter
from anyio.to_thread import run_sync
from fastapi import Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.responses import PlainTextResponse

from headwater.api.dependencies import RuntimeDep, StorageDep
from headwater.api.routing import resource
from headwater.errors import UnavailableError
from headwater.schemas.base import ErrorReply
from headwater.schemas.health import Health, Readiness
from headwater.version import __version__

public_router = resource("Service", access="public")
router = resource("Service", access="inference")
_METRICS_THREADS = CapacityLimiter(2)  # its own, since an outage can fill the shared pool


@public_router.get("/healthz", summary="Is the process alive?")
async def health() -> Health:
    """Needs no key."""
    return Health(version=__version__)


@public_router.get(
    "/readyz",
    summary="Can it answer?",
    responses={503: {"model": ErrorReply, "description": "Stored models are still loading."}},
)
async def readiness(request: Request, runtime: RuntimeDep, storage: StorageDep) -> Readiness:
    """200 once stored models are loaded. It stays 200, as `degraded`, while the database or the
    file store is unavailable or a model failed to load, because loaded models still answer.
    Needs no key."""
    if not runtime.ready:
        raise UnavailableError("Stored models are still loading.", code="loading")
    database = storage.catalog.connected and storage.database.available
    store, failures = storage.artifacts.available, dict(runtime.failures)
    return Readiness(
        status="ready" if database and store and not failures else "degraded",
        database=database,
        store=store,
        failed_models=failures if request.state.role else None,
    )


@router.get("/metrics", summary="Prometheus metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """Latency by route, the model thread's queue and batches, jobs by status, and memory."""
    text = await run_sync(generate_latest, request.app.state.metrics, limiter=_METRICS_THREADS)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
