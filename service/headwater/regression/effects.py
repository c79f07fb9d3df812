"""The effects of a stored fit, with its rows read again where they are needed."""

from dataclasses import replace

from starlette.concurrency import run_in_threadpool

from headwater.errors import ConflictError, InvalidError, NotFoundError
from headwater.regression import saved_fits
from headwater.regression.context import Context
from headwater.regression.fit_plan import FitPlan, make_fit_plan, specify
from headwater.regression.predictions import encoder_of
from headwater.regression.text_columns import embed_texts
from headwater.schemas.datasets import TableSource
from headwater.schemas.effects import EffectsReply, EffectsRequest
from headwater.schemas.regressions import RegressionRequest
from headwater.storage.callers import unrestricted
from headwater.storage.model_version import ModelVersion
from headwater.tables.table import Table
from headwater_models.regression.design.description import Description, describe_rows
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.design.terms import listing
from headwater_models.regression.effects.estimation import estimate_effects
from headwater_models.regression.effects.grid import axis_of
from headwater_models.regression.effects.plan import EffectPlan
from headwater_models.regression.effects.records import Effects
from headwater_models.regression.model import Model
from headwater_models.regression.options import FitOptions
from headwater_models.regression.reports.analyses import effects_table
from headwater_models.regression.results import Fit

CURVE_POINTS = 60
# The fit's notices that its effects inherit.
INHERITED = ("not_converged", "singular_fit", "few_clusters", "overdispersion", "after_selection")


async def effects(
    context: Context, request: EffectsRequest, *, curve: bool = False
) -> EffectsReply:
    """With `curve`, the means of a number are at many values across its range, for a picture."""
    catalog = context.storage.catalog
    version = saved_fits.resolve(catalog, request.model)
    model = await context.cache.get(version)
    fit = await run_in_threadpool(saved_fits.read_fit, catalog, version)
    plan = await context.pool.run(lambda: EffectPlan(model, request))

    def estimate(model: Model, sample: Sample | None) -> Effects:
        plan = EffectPlan(model, request)
        return estimate_effects(_along_range(plan) if curve else plan, sample)

    if request.kind == "slopes" or await context.pool.run(lambda: bool(plan.undescribed)):
        reading = await run_in_threadpool(_plan_reading, context, request, version, plan)
        with context.pool.reserve(reading.bytes):
            loaded = await context.pool.run(reading.read)
            with unrestricted():  # the fit's own encoder
                encoder = await run_in_threadpool(encoder_of, model, catalog)
                sample = (await embed_texts(context, encoder, loaded))[0].sample
            result = await context.pool.run(
                lambda: estimate(_described(model, fit, sample), sample)
            )
    else:
        result = await context.pool.run(lambda: estimate(model, None))
    notices = result.notices + [notice for notice in fit.notices if notice.code in INHERITED]
    reply = EffectsReply(
        **dict(result) | {"notices": notices, "standard_errors": fit.standard_errors},
        model=version.name,
        version=version.version,
        precision="fp64",
    )
    if style := request.report:
        table = await context.pool.run(
            lambda: effects_table(reply, for_paper=style != "text").written(style)
        )
        return reply.model_copy(update={"report": table})
    return reply


def _along_range(plan: EffectPlan) -> EffectPlan:
    options, column = plan.options, plan.variables[0]
    if options.kind != "means" or column in plan.model.layout.declared.levels:
        return plan
    ends = axis_of(plan.model, options, column).numbers
    if column not in options.at:
        assert plan.model.description
        summary = plan.model.description.numbers[column]
        if summary.two_valued:
            return plan
        ends = (summary.low, summary.high)
    shares = (step / CURVE_POINTS for step in range(CURVE_POINTS + 1))
    values = [min(min(ends) + share * (max(ends) - min(ends)), max(ends)) for share in shares]
    return EffectPlan(plan.model, options.model_copy(update={"at": options.at | {column: values}}))


def _plan_reading(
    context: Context, request: EffectsRequest, version: ModelVersion, plan: EffectPlan
) -> FitPlan:
    """Reads every column that the fit read, since a missing value in any of them drops a row."""
    table, fitted = _open_table(context, request, version, plan), plan.model.outcome.specification
    original = RegressionRequest(**version.record.get("options", {}) | {"dataset": "unused"})
    specifications = [fitted, *([specify(table, original, original)] if original.selection else [])]
    param = "dataset" if request.rows is None else "rows"
    for column in (*fitted.response.sources, *fitted.inputs):
        table.column(column, param)
    where = original.where if request.where is None else request.where
    options = FitOptions(cluster=original.cluster, validation=original.validation)
    return make_fit_plan(table, specifications, where, options, context.settings)


def _open_table(
    context: Context, request: EffectsRequest, version: ModelVersion, plan: EffectPlan
) -> Table:
    if request.dataset and request.rows is not None:
        message = "Give the fit's table as `dataset` or as `rows`, and not both."
        raise InvalidError(message, code="incompatible_options", param="rows")
    if request.dataset or request.rows is not None:
        return context.open_table(TableSource(dataset=request.dataset, rows=request.rows))
    need, param = "Average slopes need the rows of the fit", "dataset"
    advice = "Upload the same table and send its id as `dataset`, or send it as `rows`"
    if request.kind != "slopes":
        need = f"An earlier release stored this fit without the mean of {listing(plan.undescribed)}"
        if not plan.model.encoder:
            advice, param = "Give values in `at`, send the fit's table as `dataset`", "at"
        advice += ", or fit it again"
    if not (dataset := version.record.get("dataset")):
        message = f"{need}, and {version.key} has no stored data set. {advice}."
        raise InvalidError(message, code="missing_field", param=param)
    try:
        return context.open_table(TableSource(dataset=dataset))
    except NotFoundError:
        message = f"{need}, and its data set {dataset} has been deleted. {advice}."
        raise ConflictError(message, code="dataset_deleted", param=param) from None


def _described(model: Model, fit: Fit, sample: Sample) -> Model:
    """The model with a description of these rows, which must be those that it was fitted to."""
    found = describe_rows(model.outcome.specification, sample)
    if sample.cases != fit.n:
        difference = f"The fit used {fit.n:,} rows, and this table gives {sample.cases:,}"
    elif changed := _changed_columns(model, found):
        difference = f"The values of {listing(changed)} are not those that the fit used"
    else:
        return replace(model, description=found)
    filtered = any(dropped.reason == "where" for dropped in fit.dropped)
    raise InvalidError(
        f"{difference}. Send the fit's own table as `dataset`"
        f"{' with its filter as `where`' * filtered}, or fit it again.",
        code="different_rows",
        param="where" if filtered else "dataset",
    )


def _changed_columns(model: Model, found: Description) -> list[str]:
    levels, stored = model.layout.declared.levels, model.description
    changed = [name for name, known in levels.items() if set(known) != set(found.levels[name])]
    if stored is None:
        return changed
    changed += [name for name, counts in stored.levels.items() if counts != found.levels[name]]
    for name, summary in stored.numbers.items():
        tolerance = 1e-9 * max(abs(summary.low), abs(summary.high))
        now = found.numbers[name]
        gaps = (now.mean - summary.mean, now.low - summary.low, now.high - summary.high)
        if max(map(abs, gaps)) > tolerance:
            changed.append(name)
    return list(dict.fromkeys(changed))
