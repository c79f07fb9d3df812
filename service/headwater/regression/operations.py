"""Fitting, comparing and sweeping on a table. These block."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from pydantic import BaseModel

from headwater.errors import InvalidError
from headwater.regression.fit_plan import FitPlan, formula_notices, make_fit_plan, specify
from headwater.regression.sample_reader import LoadedSample
from headwater.regression.text_columns import Embedding
from headwater.schemas.regressions import (
    ComparisonRequest,
    RegressionReply,
    RegressionRequest,
    SweepRequest,
)
from headwater.settings import Settings
from headwater.storage.store import Storage
from headwater.tables.sources import open_table
from headwater_models.regression import comparison
from headwater_models.regression.fitting import Regression, regress, settle
from headwater_models.regression.options import FitOptions
from headwater_models.regression.reports import report
from headwater_models.regression.results import Comparison, SweepResult


class RegressionSpec(BaseModel):
    """A job's spec. Every later release must be able to read it."""

    format: Literal[1] = 1
    name: str | None
    request: RegressionRequest


@dataclass(frozen=True)
class FitResult:
    reply: RegressionReply
    regression: Regression


def plan_fit(request: RegressionRequest, storage: Storage, settings: Settings) -> FitPlan:
    if request.name:
        storage.catalog.check_trainable(request.name, "regression")
    table = open_table(request, storage.datasets, settings)
    specification = specify(table, request, request)
    settle(specification, request)
    plan = make_fit_plan(
        table, [specification], request.where, request.validation, settings, request.clusters
    )
    if plan.needs.texts:
        storage.catalog.resolve(request.encoder, param="encoder")
    return plan


def fit(
    request: RegressionRequest,
    plan: FitPlan,
    reading: LoadedSample,
    embedding: Embedding,
    settings: Settings,
    progress: Callable[[float], None] = lambda fraction: None,
) -> FitResult:
    plan.check_size(embedding.sample, settings)
    regression = regress(plan.specifications[0], embedding.sample, request, progress)
    encoder, result = embedding.encoder, regression.result
    notices = [*reading.notices, *embedding.notices, *formula_notices(request), *result.notices]
    result = result.model_copy(update={"dropped": reading.dropped, "notices": notices})
    reply = RegressionReply(
        **dict(result),
        encoder=f"{encoder.name}@{encoder.version}" if encoder else None,
        report=report({"": result}, request.report) if request.report else None,
    )
    return FitResult(reply, replace(regression, model=replace(regression.model, encoder=encoder)))


def plan_comparison(request: ComparisonRequest, storage: Storage, settings: Settings) -> FitPlan:
    table = open_table(request, storage.datasets, settings)
    specifications = [specify(table, terms, request) for terms in request.models]
    plan = make_fit_plan(table, specifications, request.where, request.validation, settings)
    if len({specification.response for specification in specifications}) > 1:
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


def compare(request: ComparisonRequest, plan: FitPlan, settings: Settings) -> Comparison:
    reading = plan.read()
    plan.check_size(reading.sample, settings)
    result = comparison.compare(
        plan.specifications, reading.sample, request.validation, request.seed
    )
    notices = reading.notices + result.notices
    return result.model_copy(update={"dropped": reading.dropped, "notices": notices})


def plan_sweep(request: SweepRequest, storage: Storage, settings: Settings) -> FitPlan:
    table = open_table(request, storage.datasets, settings)
    base, axis, penalty = specify(table, request, request), request.sweep, request.penalty
    if axis.lambdas and (
        axis.column or (penalty and (penalty.type, penalty.lambda_) != ("ridge", "cv"))
    ):
        raise InvalidError(
            "A sweep over `lambdas` is of ridge fits, and sets λ itself. Leave out `sweep.column`, "
            "and all of `penalty` but `standardize`.",
            code="incompatible_options",
            param="sweep",
        )
    settle(base, FitOptions(penalty=penalty))
    degrees = sorted(set(axis.degrees or []))
    models = [comparison.with_degree(base, axis.column, degree) for degree in degrees] or [base]
    return make_fit_plan(table, models, request.where, request.validation, settings)


def sweep(
    request: SweepRequest,
    plan: FitPlan,
    reading: LoadedSample,
    embedding: Embedding,
    settings: Settings,
) -> SweepResult:
    sample, axis, validation = embedding.sample, request.sweep, request.validation
    plan.check_size(sample, settings)
    options = FitOptions(penalty=request.penalty, validation=validation, seed=request.seed)
    options = settle(plan.specifications[0], options)
    if axis.degrees:
        models = dict(zip(sorted(set(axis.degrees)), plan.specifications, strict=True))
        result = comparison.sweep_degrees(models, sample, options, validation)
    else:
        strengths = axis.lambdas if isinstance(axis.lambdas, list) else None
        result = comparison.sweep_lambdas(
            plan.specifications[0], sample, strengths, options, validation
        )
    notices = [*reading.notices, *embedding.notices, *result.notices]
    return result.model_copy(update={"dropped": reading.dropped, "notices": notices})
