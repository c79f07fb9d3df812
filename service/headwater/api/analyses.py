"""What the routes of regressions, predictions and correlations ask for."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request

from headwater.analysis.stored import RegressionCache
from headwater.analysis.workbench import Workbench


@dataclass(frozen=True)
class _Analyses:
    fits: Workbench
    predictions: Workbench  # its own, so that no queue of fits is ever ahead of a prediction
    cache: RegressionCache


def _shared(request: Request) -> _Analyses:
    state = request.app.state
    if not hasattr(state, "analyses"):
        benches = Workbench(state.settings), Workbench(state.settings)
        state.analyses = _Analyses(*benches, RegressionCache(state.storage.catalog))
    analyses: _Analyses = state.analyses
    return analyses


async def _fits(request: Request) -> AsyncIterator[Workbench]:
    with (bench := _shared(request).fits).admit():
        yield bench


async def _predictions(request: Request) -> AsyncIterator[Workbench]:
    with (bench := _shared(request).predictions).admit():
        yield bench


async def _cache(request: Request) -> RegressionCache:
    return _shared(request).cache


FitsDep = Annotated[Workbench, Depends(_fits, scope="function")]
PredictionsDep = Annotated[Workbench, Depends(_predictions, scope="function")]
RegressionsDep = Annotated[RegressionCache, Depends(_cache)]
