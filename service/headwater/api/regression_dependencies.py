"""The dependencies of the routes for regressions, predictions and correlations."""

from collections.abc import AsyncIterator, Callable
from typing import Annotated

from fastapi import Depends, Request

from headwater.regression.context import Context
from headwater.regression.thread_pool import AnalysisPool, limit_blas_threads


def _admitted(name: str) -> Callable[[Request], AsyncIterator[Context]]:
    """Admits a request to the context of this name, which is made on first use."""

    async def dependency(request: Request) -> AsyncIterator[Context]:
        state = request.app.state
        if not hasattr(state, name):
            limit_blas_threads()
            share = -(-state.settings.memory_budget_mb // state.settings.api_processes)
            pool = AnalysisPool(state.settings.model_copy(update={"memory_budget_mb": share}))
            setattr(state, name, Context(state.runtime, pool))
        context: Context = getattr(state, name)
        with context.pool.admit():
            yield context

    return dependency


# Predictions have their own threads, so that they never queue behind fits.
FitsDep = Annotated[Context, Depends(_admitted("fits"), scope="function")]
PredictionsDep = Annotated[Context, Depends(_admitted("predictions"), scope="function")]
