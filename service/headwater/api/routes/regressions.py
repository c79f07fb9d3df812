"""POST /v1/regressions, and the routes beneath it"""

import asyncio
import re
from typing import Annotated, Literal

from fastapi import Header, Path, Query, Response

from headwater.api.dependencies import RuntimeDep, SettingsDep, StorageDep, SubmitDep
from headwater.api.pictures import PICTURES, PictureDep
from headwater.api.regression_dependencies import FitsDep
from headwater.api.routing import resource
from headwater.regression import operations, saved_fits
from headwater.regression.pictures import fit_picture, sweep_picture
from headwater.regression.text_columns import embed_texts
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
from headwater_models.regression.results import Comparison, SweepResult

router = resource("Regression", access="admin")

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
    pool: FitsDep,
    storage: StorageDep,
    settings: SettingsDep,
    runtime: RuntimeDep,
    submit: SubmitDep,
    picture: PictureDep,
    prefer: Annotated[str, Header(description="`respond-async` makes the fit a job.")] = "",
    plot: Annotated[Plot | None, Query(description="Which picture, if one is accepted.")] = None,
    x: Axis = None,
    y: Axis = None,
) -> RegressionReply | Response:
    """Linear, logistic, multinomial or Poisson regression, with its tests and diagnostics.

    Name the model by `response` and `predictors`, or by `formula`. With `name` the fit is stored
    for `POST /v1/predict`. Read `notices`: they name dropped rows, collinearity and separation.
    """
    plan = await pool.run(lambda: operations.plan_fit(request, storage, settings))
    if RESPOND_ASYNC.search(prefer):
        job = await submit(
            "regression", operations.RegressionSpec(name=request.name, request=request)
        )
        headers = {"Preference-Applied": "respond-async"}
        return Response(job.model_dump_json(), 202, headers, "application/json")
    with pool.reserve(plan.bytes):
        reading = await pool.run(plan.read)
        embedding = await embed_texts(runtime, request.encoder, reading.sample, reading.texts)
        fitted = await pool.run(lambda: operations.fit(request, plan, reading, embedding, settings))
        image = None
        if picture:
            axes = [name for name in (x, y) if name]
            image = await picture.draw(await pool.run(lambda: fit_picture(fitted, plot, axes)))
    if request.name is None:
        return image or fitted.reply
    version = await asyncio.to_thread(
        saved_fits.publish_fit, storage, request.name, fitted, request, plan
    )
    return image or fitted.reply.model_copy(
        update={"model": version.name, "version": version.version}
    )


@router.post("/v1/regressions/compare", summary="Compare regressions on the same rows")
async def compare_regressions(
    request: ComparisonRequest, pool: FitsDep, storage: StorageDep, settings: SettingsDep
) -> Comparison:
    """Fit each model to the rows that all of them can use, and hold out the same folds.

    Where a model and the one before it are nested, it has a likelihood-ratio test, and for linear
    fits an F test.
    """
    plan = await pool.run(lambda: operations.plan_comparison(request, storage, settings))
    with pool.reserve(2 * plan.bytes):
        return await pool.run(lambda: operations.compare(request, plan, settings))


@router.post(
    "/v1/regressions/sweep",
    summary="Sweep a regression over degree or λ",
    response_model=SweepResult,
    responses=PICTURES,
)
async def sweep_regression(
    request: SweepRequest,
    pool: FitsDep,
    storage: StorageDep,
    settings: SettingsDep,
    runtime: RuntimeDep,
    picture: PictureDep,
    plot: Literal["error", "shrinkage"] = "error",
) -> SweepResult | Response:
    """Training against held-out loss at each degree or λ, to show where overfitting starts."""
    plan = await pool.run(lambda: operations.plan_sweep(request, storage, settings))
    with pool.reserve(plan.bytes):
        reading = await pool.run(plan.read)
        embedding = await embed_texts(runtime, request.encoder, reading.sample, reading.texts)
        result = await pool.run(
            lambda: operations.sweep(request, plan, reading, embedding, settings)
        )
    return await picture.draw(sweep_picture(result, plot)) if picture else result


@router.post("/v1/regressions/report", summary="Tabulate stored regressions")
async def report_regressions(
    request: ReportRequest, pool: FitsDep, storage: StorageDep
) -> ReportReply:
    """One stored fit in full, or several side by side, as plain text, Markdown or LaTeX."""
    return await pool.run(lambda: saved_fits.tabulate(storage.catalog, request))


@router.get("/v1/regressions/{model}", summary="Read a stored regression")
async def read_regression(
    model: Annotated[str, Path(examples=["line"])], storage: StorageDep
) -> RegressionReply:
    """The reply that the fit gave when it was stored. `model` is `name` or `name@3`."""
    version = saved_fits.resolve(storage.catalog, model)
    return await asyncio.to_thread(saved_fits.read_fit, storage.catalog, version)
