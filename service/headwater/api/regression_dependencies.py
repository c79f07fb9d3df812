"""The dependencies of the routes for regressions, predictions and correlations."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, Request

from headwater.engine.runtime import Runtime
from headwater.regression.context import Context
from headwater.regression.saved_fits import RegressionCache
from headwater.regression.thread_pool import AnalysisPool, limit_blas_threads


class _Shared:
    def __init__(self, runtime: Runtime) -> None:
        limit_blas_threads()
        self.fits = Context(runtime, AnalysisPool(runtime.settings))
        # Predictions have their own pool, so that they never queue behind fits.
        self.predictions = Context(runtime, AnalysisPool(runtime.settings))
        self.cache = RegressionCache(runtime.storage.catalog)


async def _shared(request: Request) -> _Shared:
    state = request.app.state
    if not hasattr(state, "regressions"):
        state.regressions = _Shared(state.runtime)
    shared: _Shared = state.regressions
    return shared


async def _fits(shared: Annotated[_Shared, Depends(_shared)]) -> AsyncIterator[Context]:
    with shared.fits.pool.admit():
        yield shared.fits


async def _predictions(shared: Annotated[_Shared, Depends(_shared)]) -> AsyncIterator[Context]:
    with shared.predictions.pool.admit():
        yield shared.predictions


async def _cache(shared: Annotated[_Shared, Depends(_shared)]) -> RegressionCache:
    return shared.cache


FitsDep = Annotated[Context, Depends(_fits, scope="function")]
PredictionsDep = Annotated[Context, Depends(_predictions, scope="function")]
RegressionsDep = Annotated[RegressionCache, Depends(_cache)]
