"""POST /v1/regressions, and the routes beneath it"""

import re
from typing import Annotated, Literal

from fastapi import Header, Path, Query, Response

from headwater.api.dependencies import StorageDep, SubmitDep
from headwater.api.pictures import PICTURES, PictureDep
from headwater.api.regression_dependencies import FitsDep
from headwater.api.routing import resource
from headwater.regression import effect_plots, operations, saved_fits
from headwater.regression.job import RegressionSpec
from headwater.regression.pictures import fit_picture, sweep_picture
from headwater.schemas.jobs import Job
from headwater.schemas.regressions import (
    ComparisonRequest,
    Plot,
    RegressionReply,
    RegressionRequest,
    ReportReply,
    ReportRequest,
    SweepRequest,
)
from headwater_models.regression.fitting import Regression
from headwater_models.regression.results import Comparison, SweepResult

router = resource("Regression")

Axis = Annotated[str | None, Query(max_length=1000, description="A column to draw along.")]
RESPOND_ASYNC = re.compile(r"(^|,)\s*respond-async\s*($|[,;])", re.IGNORECASE)  # RFC 7240


@router.post(
    "/v1/regressions",
    summary="Fit a regression",
    response_model=RegressionReply,
    responses={**PICTURES, 202: {"model": Job, "description": "With `Prefer: respond-async`."}},
)
async def fit_regression(
    request: RegressionRequest,
    context: FitsDep,
    submit: SubmitDep,
    picture: PictureDep,
    prefer: Annotated[str, Header(description="`respond-async` makes the fit a job.")] = "",
    plot: Annotated[Plot | None, Query(description="Which picture, if one is accepted.")] = None,
    x: Axis = None,
    y: Axis = None,
    by: Annotated[
        str | None,
        Query(max_length=1000, description="For `plot=fit`: a column with a line for each level."),
    ] = None,
) -> RegressionReply | Response:
    """A regression of numbers, classes, ordered classes or counts, with tests and diagnostics.

    Name the model by `response` and `predictors`, or by `formula`, which also takes random
    effects such as `(1 | subject)`. With `name` the fit is stored for `POST /v1/predict`. Read
    `notices`: they name dropped rows, collinearity, separation and singular fits.
    """
    if RESPOND_ASYNC.search(prefer):
        plan = await operations.check_job(context, request)
        spec = RegressionSpec(name=request.name, request=request)
        job = await submit("regression", spec, short=plan.is_short)
        headers = {"Preference-Applied": "respond-async"}
        return Response(job.model_dump_json(), 202, headers, "application/json")

    async def draw(regression: Regression) -> Response:
        assert picture
        drawing = await context.pool.run(lambda: fit_picture(regression, plot, [x, y], by))
        return await picture.draw(drawing)

    publish = context.storage.registry.publish_with_decision
    return await operations.fit(context, request, publish, draw=draw if picture else None)


@router.post(
    "/v1/regressions/compare",
    summary="Compare regressions on the same rows",
    response_model=Comparison,
    responses=PICTURES,
)
async def compare_regressions(
    request: ComparisonRequest, context: FitsDep, picture: PictureDep
) -> Comparison | Response:
    """Fit each model to the rows that all of them can use, and hold out the same folds.

    Where a model and the one before it are nested, it has a likelihood-ratio test, and for linear
    fits without groups an F test. Quasi-Poisson fits have only the F test. Mixed models are
    fitted by maximum likelihood. Each also has its gain in held-out log-likelihood over the first
    model, with a paired test.
    """
    result = await operations.compare(context, request)
    return await picture.draw(effect_plots.comparison, result) if picture else result


@router.post(
    "/v1/regressions/sweep",
    summary="Sweep a regression over degree or λ",
    response_model=SweepResult,
    responses=PICTURES,
)
async def sweep_regression(
    request: SweepRequest,
    context: FitsDep,
    picture: PictureDep,
    plot: Literal["error", "shrinkage"] = "error",
) -> SweepResult | Response:
    """Training against held-out loss at each degree or λ, to show where overfitting starts."""
    result = await operations.sweep(context, request)
    return await picture.draw(sweep_picture(result, plot)) if picture else result


@router.post("/v1/regressions/report", summary="Tabulate stored regressions")
async def report_regressions(request: ReportRequest, context: FitsDep) -> ReportReply:
    """One stored fit in full, or several side by side, as plain text, Markdown or LaTeX."""
    return await context.pool.run(lambda: saved_fits.tabulate(context.storage.catalog, request))


@router.get("/v1/regressions/{model}", summary="Read a stored regression")
def read_regression(
    model: Annotated[str, Path(examples=["line"])], storage: StorageDep
) -> RegressionReply:
    """The reply that the fit gave when it was stored. `model` is `name` or `name@3`."""
    return saved_fits.read_fit(storage.catalog, saved_fits.resolve(storage.catalog, model))
