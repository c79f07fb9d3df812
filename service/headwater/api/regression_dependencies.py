"""What the routes of regressions, predictions and correlations ask for."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from headwater.regression.saved_fits import RegressionCache
from headwater.regression.thread_pool import AnalysisPool


@dataclass(frozen=True)
class _Analyses:
    fits: AnalysisPool
    predictions: AnalysisPool  # its own, so that no queue of fits is ever ahead of a prediction
    cache: RegressionCache


def _shared(request: Request) -> _Analyses:
    state = request.app.state
    if not hasattr(state, "analyses"):
        pools = AnalysisPool(state.settings), AnalysisPool(state.settings)
        state.analyses = _Analyses(*pools, RegressionCache(state.storage.catalog))
    analyses: _Analyses = state.analyses
    return analyses


async def _fits(request: Request) -> AsyncIterator[AnalysisPool]:
    with (pool := _shared(request).fits).admit():
        yield pool


async def _predictions(request: Request) -> AsyncIterator[AnalysisPool]:
    with (pool := _shared(request).predictions).admit():
        yield pool


async def _cache(request: Request) -> RegressionCache:
    return _shared(request).cache


FitsDep = Annotated[AnalysisPool, Depends(_fits, scope="function")]
PredictionsDep = Annotated[AnalysisPool, Depends(_predictions, scope="function")]
RegressionsDep = Annotated[RegressionCache, Depends(_cache)]
