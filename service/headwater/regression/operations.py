"""Fitting, comparing, sweeping and predicting, for the routes and the job."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TypeVar

from starlette.concurrency import run_in_threadpool

from headwater.errors import InvalidError
from headwater.regression import saved_fits
from headwater.regression.context import Context
from headwater.regression.fit_plan import (
    NUMBER_BYTES,
    FitPlan,
    formula_notices,
    make_fit_plan,
    specify,
)
from headwater.regression.predictions import encoder_of, read_rows
from headwater.regression.sample_reader import LoadedSample
from headwater.regression.text_columns import embed_texts, mark_copies
from headwater.schemas.predict import PredictReply, PredictRequest
from headwater.schemas.regressions import (
    ComparisonRequest,
    RegressionReply,
    RegressionRequest,
    SweepRequest,
)
from headwater.storage.callers import unrestricted
from headwater_models.regression import comparison, prediction
from headwater_models.regression.design.description import describe_rows
from headwater_models.regression.fitting import Regression, regress
from headwater_models.regression.model import TextEncoder
from headwater_models.regression.options import FitOptions
from headwater_models.regression.reports import report
from headwater_models.regression.results import Comparison, Fit, SweepResult

Image = TypeVar("Image")
Result = TypeVar("Result", Fit, Comparison, SweepResult)


async def fit(
    context: Context,
    request: RegressionRequest,
    publish: saved_fits.Publish,
    *,
    progress: Callable[[float], None] = lambda fraction: None,
    draw: Callable[[Regression], Awaitable[Image]] | None = None,
) -> RegressionReply | Image:
    """Fit, and store the fit if it has a name. `draw` runs first, so its refusal stores nothing."""
    plan = await context.pool.run(lambda: plan_fit(context, request))
    async with _load(context, plan, request.encoder) as (loaded, encoder):

        def run() -> tuple[Regression, RegressionReply]:
            regression = regress(plan.specifications[0], loaded.sample, request, progress)
            noted = replace(loaded, notices=loaded.notices + formula_notices(request))
            result = _add_read_notes(regression.result, noted)
            fitted = regression.model.outcome.specification
            reply = RegressionReply(
                **dict(result),
                inputs=fitted.inputs,
                encoder=f"{encoder.name}@{encoder.version}" if encoder else None,
                report=report({"": result}, request.report) if request.report else None,
            )
            model = replace(regression.model, encoder=encoder, notations=loaded.notations)
            if request.name:
                model = replace(model, description=describe_rows(fitted, loaded.sample))
            return replace(regression, model=model), reply

        regression, reply = await context.pool.run(run)
        image = await draw(regression) if draw else None
    if request.name:
        reply = await run_in_threadpool(
            saved_fits.store,
            context.storage.catalog,
            publish,
            request,
            reply,
            regression.model,
            plan.table.sha256,
        )
    return image or reply


async def check_job(context: Context, request: RegressionRequest) -> FitPlan:
    """Refuse a fit before it is queued. Only its rows can show a fault in a mixed fit's groups."""
    plan = await context.pool.run(lambda: plan_fit(context, request))
    if plan.specifications[0].random:
        with context.pool.reserve(plan.bytes):
            await context.pool.run(lambda: plan.check_size(plan.read().sample, context.settings))
    return plan


async def compare(context: Context, request: ComparisonRequest) -> Comparison:
    plan = await context.pool.run(lambda: _plan_comparison(context, request))
    async with _load(context, plan, designs=min(len(request.models), 3)) as (loaded, _):
        result = await context.pool.run(
            lambda: comparison.compare(plan.specifications, loaded.sample, request)
        )
    return _add_read_notes(result, loaded)


async def sweep(context: Context, request: SweepRequest) -> SweepResult:
    plan = await context.pool.run(lambda: _plan_sweep(context, request))
    models = plan.specifications
    async with _load(context, plan, request.encoder) as (loaded, _):
        result = await context.pool.run(
            lambda: comparison.sweep(models, loaded.sample, request.sweep, plan.options)
        )
    return _add_read_notes(result, loaded)


async def predict(context: Context, request: PredictRequest, *, admin: bool) -> PredictReply:
    """Only an `admin` is told the levels that the fit saw, which are cells of its data set."""
    settings, catalog = context.settings, context.storage.catalog
    settings.enforce("max_inputs", len(request.rows), param="rows")
    version = saved_fits.resolve(catalog, request.model)
    model = await context.cache.get(version)
    with unrestricted():  # a key for this fit alone needs no access to its encoder
        loaded, encoder = await context.pool.run(
            lambda: (
                read_rows(model, request.rows, settings, use_groups=request.random_effects),
                encoder_of(model, catalog),
            )
        )
        loaded, _ = await embed_texts(context, encoder, loaded)
    results, notices = await context.pool.run(
        lambda: prediction.predict(
            model,
            loaded.sample,
            request.confidence,
            name_levels=admin,
            use_groups=request.random_effects,
        )
    )
    return PredictReply(
        model=version.name,
        version=version.version,
        precision="fp64",
        results=results,
        notices=loaded.notices + notices,
    )


@asynccontextmanager
async def _load(
    context: Context, plan: FitPlan, encoder: str = "", designs: int = 1
) -> AsyncIterator[tuple[LoadedSample, TextEncoder | None]]:
    """Read the plan's rows and embed their texts. Their memory is reserved until the block ends."""
    with context.pool.reserve(designs * plan.bytes):
        loaded = await context.pool.run(plan.read)
        loaded, used = await embed_texts(context, encoder, loaded)
        group_bytes = await context.pool.run(
            lambda: plan.check_size(loaded.sample, context.settings)
        )
        with context.pool.reserve(group_bytes, held=designs * plan.bytes):
            yield await context.pool.run(lambda: mark_copies(loaded)), used


def _add_read_notes(result: Result, loaded: LoadedSample) -> Result:
    """Add the rows that were dropped, and the notices, from reading the table."""
    notices = loaded.notices + result.notices
    return result.model_copy(update={"dropped": loaded.dropped, "notices": notices})


def plan_fit(context: Context, request: RegressionRequest) -> FitPlan:
    if request.name:
        context.storage.catalog.check_trainable(request.name, "regression")
    table = context.open_table(request)
    specification = specify(table, request, request)
    plan = make_fit_plan(table, [specification], request.where, request, context.settings)
    if plan.needs.texts:
        context.storage.catalog.resolve(request.encoder, param="encoder")
    return plan


def _plan_comparison(context: Context, request: ComparisonRequest) -> FitPlan:
    table = context.open_table(request)
    specifications = [specify(table, terms, request) for terms in request.models]
    options = FitOptions(validation=request.validation)
    plan = make_fit_plan(table, specifications, request.where, options, context.settings)
    if request.row_gains:
        size = NUMBER_BYTES * table.rows * len(specifications)
        context.settings.enforce("max_reply_bytes", size, param="row_gains")
    if len({(each.response, each.failures) for each in specifications}) > 1:
        raise InvalidError(
            "Likelihoods compare only for one response, on one scale. Give all models the same.",
            code="different_responses",
            param="models",
        )
    if plan.needs.texts:
        raise InvalidError(
            "A comparison is of unpenalised fits, and a text predictor needs ridge. Fit each model "
            "with the same `validation` and `seed`, and compare their held-out scores.",
            code="incompatible_options",
            param="models",
        )
    return plan


def _plan_sweep(context: Context, request: SweepRequest) -> FitPlan:
    table = context.open_table(request)
    base, axis, penalty = specify(table, request, request), request.sweep, request.penalty
    if axis.lambdas and (
        axis.column or (penalty and (penalty.type == "firth" or penalty.lambda_ != "cv"))
    ):
        raise InvalidError(
            "A sweep over `lambdas` is of ridge, the lasso or the elastic net, and sets λ itself. "
            "Leave out `sweep.column` and `penalty.lambda`.",
            code="incompatible_options",
            param="sweep",
        )
    if axis.lambdas and base.random:
        raise InvalidError(
            "A sweep over `lambdas` needs a penalty, which a mixed fit does not take.",
            code="incompatible_options",
            param="sweep",
        )
    options = FitOptions(penalty=penalty, validation=request.validation, seed=request.seed)
    degrees = sorted(set(axis.degrees or []))
    models = [comparison.with_degree(base, axis.column, degree) for degree in degrees] or [base]
    return make_fit_plan(table, models, request.where, options, context.settings)
