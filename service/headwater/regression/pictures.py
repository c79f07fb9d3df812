"""Which picture of a regression to draw, and the arrays that it takes."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from headwater.errors import InvalidError
from headwater.plots import evaluation
from headwater.regression import plots
from headwater.regression.operations import FitResult
from headwater.schemas.regressions import Plot
from headwater_models.regression.comparison import shrinkage_path
from headwater_models.regression.design.terms import listing
from headwater_models.regression.profiles import profile
from headwater_models.regression.results import CurvePoint, SweepResult
from headwater_models.regression.statistics.diagnostics import deviance_residuals, fitted_values
from headwater_models.regression.validation.tuning import default_strengths

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Drawing = Callable[[], "Figure"]

GRID = 200
LOSSES = {"mse": "Mean squared error", "log_loss": "Log loss", "mean_deviance": "Mean deviance"}


def fit_picture(fitted: FitResult, plot: Plot | None, axes: list[str]) -> Drawing:
    """`axes` are the columns to draw along; by default the first numeric predictors."""
    reply, estimate = fitted.reply, fitted.regression.estimate
    specification = estimate.outcome.specification
    numeric = list(dict.fromkeys(f.column for f in specification.factors if f.role == "number"))
    if unknown := [name for name in axes if name not in numeric]:
        raise _refusal(
            f"{listing(unknown)} is not among the numeric predictors: {listing(numeric)}"
        )
    plot = plot or _default_plot(fitted, numeric, axes)
    if estimate.diverged and plot != "loss":
        raise _refusal("The solver diverged, so only `plot=loss` has anything to show")
    axes = list(dict.fromkeys(axes + numeric))
    if plot == "fit":
        if not axes or reply.family == "multinomial":
            raise _refusal("A curve needs a numeric predictor, and a family other than multinomial")
        return _curve(fitted, axes[0])
    if plot == "boundary":
        if len(axes) < 2 or not reply.classes:
            raise _refusal("A boundary needs two numeric predictors, and classes as the response")
        return _boundary(fitted, axes[0], axes[1])
    drawings = {
        "coefficients": _coefficients,
        "shrinkage": _shrinkage,
        "residuals": _residuals,
        "loss": _loss,
        "error": _error,
        "roc": _roc,
    }
    return drawings[plot](fitted)


def sweep_picture(result: SweepResult, plot: str) -> Drawing:
    if plot == "error":
        name = "Penalty λ" if result.parameter == "lambda" else "Degree"
        return _error_curve(result.points, name, result.loss, result.best)
    if not result.terms or result.path is None:
        raise _refusal("Shrinkage needs a predictor, and a sweep over `lambdas`")
    strengths = [point.value for point in result.points]
    return partial(
        plots.shrinkage,
        strengths,
        result.path,
        result.terms,
        chosen=result.best,
        y_name="Standardised coefficient",
    )


def _default_plot(fitted: FitResult, numeric: list[str], axes: list[str]) -> Plot:
    reply = fitted.reply
    if reply.trace and not axes:
        return "loss"
    columns = {f.column for f in fitted.regression.estimate.outcome.specification.factors}
    shown = axes or (numeric if len(numeric) == len(columns) else [])
    if len(shown) == 2 and reply.classes:
        return "boundary"
    return "fit" if len(shown) == 1 and reply.family != "multinomial" else "coefficients"


def _curve(fitted: FitResult, column: str) -> Drawing:
    reply, estimate = fitted.reply, fitted.regression.estimate
    outcome, sample = estimate.outcome, estimate.sample
    x = sample.number(column)
    grid = np.linspace(x.min(), x.max(), GRID)
    curve = profile(fitted.regression.model, sample, {column: grid}, reply.confidence)
    others = any(factor.column != column for factor in outcome.specification.factors)
    note = "Other numbers are at their means, and categories at their reference levels."
    return partial(
        plots.fitted_curve,
        x,
        estimate.objective.y if outcome.classes else outcome.variable.values(sample),
        grid,
        curve["value"],
        curve.get("ci_low"),
        curve.get("ci_high"),
        x_name=column,
        y_name=f"P({reply.response} = {reply.event})" if reply.event else reply.response,
        band=f"{100 * reply.confidence:g}% confidence band",
        note=note if others or outcome.specification.exposure else None,
    )


def _boundary(fitted: FitResult, across: str, up: str) -> Drawing:
    estimate, model = fitted.regression.estimate, fitted.regression.model
    x, y = estimate.sample.number(across), estimate.sample.number(up)
    side = GRID if model.coefficients.size < 200 else GRID // 4
    grids = [np.linspace(values.min(), values.max(), side) for values in (x, y)]
    mesh = dict(zip((across, up), (part.ravel() for part in np.meshgrid(*grids)), strict=True))
    probs = profile(model, estimate.sample, mesh, 0.95)["probs"].reshape(side, side, -1)
    return partial(
        plots.decision_boundary,
        x,
        y,
        estimate.objective.y,
        grids[0],
        grids[1],
        probs,
        classes=estimate.outcome.classes,
        x_name=across,
        y_name=up,
    )


def _coefficients(fitted: FitResult) -> Drawing:
    reply = fitted.reply
    rows = [row for row in reply.coefficients if row.column is not None] or reply.coefficients
    return partial(
        plots.coefficients,
        [row.term if row.class_ is None else f"{row.class_}: {row.term}" for row in rows],
        [row.estimate for row in rows],
        [row.ci_low for row in rows],
        [row.ci_high for row in rows],
        x_name="Estimate (log odds)" if reply.classes else "Estimate",
        interval=f"{100 * reply.confidence:g}% confidence interval",
    )


def _shrinkage(fitted: FitResult) -> Drawing:
    estimate = fitted.regression.estimate
    outcome, sample, ridge = estimate.outcome, estimate.sample, estimate.ridge
    standardize = ridge.standardize if ridge else True
    strengths = default_strengths(outcome, sample, standardize)
    terms, path = shrinkage_path(outcome, sample, strengths, standardize)
    if not terms:
        raise _refusal("Shrinkage needs a predictor that varies")
    chosen = ridge.strength if ridge else None
    name = "Standardised coefficient"
    return partial(plots.shrinkage, strengths, path, terms, chosen=chosen, y_name=name)


def _residuals(fitted: FitResult) -> Drawing:
    estimate = fitted.regression.estimate
    if fitted.reply.family == "multinomial":
        raise _refusal("A multinomial fit has no single residual for a row")
    values = np.ldexp(deviance_residuals(estimate), estimate.outcome.variable.exponent)
    name = "Residual" if estimate.objective.weights is None else "Weighted residual"
    name = name if estimate.linear else "Deviance residual"
    return partial(plots.residuals, fitted_values(estimate), values, y_name=name)


def _loss(fitted: FitResult) -> Drawing:
    reply = fitted.reply
    if reply.trace is None:
        raise _refusal("A loss curve needs `solver` to be gd or sgd")
    name = f"{reply.solver.upper()}, rate {reply.trace.learning_rate:.3g}"
    return partial(evaluation.learning_curve, {name: (reply.trace.steps, reply.trace.loss)})


def _error(fitted: FitResult) -> Drawing:
    reply, estimate = fitted.reply, fitted.regression.estimate
    loss = estimate.objective.family.loss_name
    if reply.penalty and reply.penalty.curve:
        return _error_curve(reply.penalty.curve, "Penalty λ", loss, reply.penalty.lambda_)
    if reply.selection is None or reply.selection.criterion != "cv":
        raise _refusal(
            "An error curve needs λ or a selection chosen by `cv`. POST /v1/regressions/sweep "
            "draws one over degrees"
        )
    scale = estimate.objective.family.loss_scale / estimate.objective.total_weight
    points = [
        CurvePoint(
            value=count, train_loss=scale * (step.deviance or 0), held_out_loss=step.held_out_loss
        )
        for count, step in enumerate(reply.selection.path)
    ]
    return _error_curve(points, "Terms added", loss, None)


def _error_curve(points: list[CurvePoint], name: str, loss: str, chosen: float | None) -> Drawing:
    return partial(
        evaluation.error_curve,
        [point.value for point in points],
        [point.train_loss for point in points],
        [point.held_out_loss for point in points],
        x_name=name,
        y_name=LOSSES[loss],
        std_error=[point.held_out_loss_se for point in points],
        chosen=chosen,
        log_x="λ" in name,
    )


def _roc(fitted: FitResult) -> Drawing:
    validation = fitted.reply.validation
    if validation is None or not validation.held_out.roc:
        raise _refusal("ROC curves are of held-out rows, and need `validation` and classes")
    curves = {
        roc.class_: (roc.false_positive_rate, roc.true_positive_rate, roc.auc)
        for roc in validation.held_out.roc
    }
    named = {name: curve for name, curve in curves.items() if name is not None}
    return partial(evaluation.roc, named, micro=curves.get(None))


def _refusal(cause: str) -> InvalidError:
    return InvalidError(f"{cause}.", code="no_such_plot", param="plot")
