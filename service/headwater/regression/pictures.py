"""Chooses a regression's plot, and computes the arrays that `plots` draws."""

from functools import partial

import numpy as np

from headwater.engine.kind import Drawing
from headwater.errors import InvalidError
from headwater.plots import evaluation
from headwater.regression import group_plot, plots
from headwater.regression.fit_curves import fit_curves, interval_name
from headwater.schemas.regressions import Plot
from headwater_models.regression.comparison import shrinkage_path
from headwater_models.regression.design.terms import listing
from headwater_models.regression.fitting import Regression
from headwater_models.regression.options import Penalty
from headwater_models.regression.profiles import profile
from headwater_models.regression.results import CurvePoint, SweepResult
from headwater_models.regression.statistics.diagnostics import deviance_residuals
from headwater_models.regression.validation.tuning import default_strengths

GRID = 200
LOSSES = {"mse": "Mean squared error", "log_loss": "Log loss", "mean_deviance": "Mean deviance"}


def fit_picture(
    regression: Regression, plot: Plot | None, wanted: list[str | None], by: str | None = None
) -> Drawing:
    """`wanted` are the columns to draw along; by default the first numeric predictors."""
    result, estimate = regression.result, regression.estimate
    axes, specification = [name for name in wanted if name], estimate.outcome.specification
    numeric = specification.columns("number")
    columns = list(dict.fromkeys(numeric + specification.columns("category")))
    if unknown := [name for name in (*axes, by) if name and name not in columns]:
        raise _refusal(f"{listing(unknown)} is not among the predictors: {listing(columns)}")
    plot = plot or ("fit" if by else _default_plot(regression, numeric, axes))
    if estimate.diverged and plot != "loss":
        raise _refusal("The solver diverged, so only `plot=loss` has anything to show")
    if plot == "fit":
        along = axes or [name for name in columns if name != by]
        if not along or along[0] == by or not estimate.outcome.family.one_mean:
            raise _refusal(
                "A curve needs a predictor other than `by`. For multinomial and ordinal fits, "
                "draw the means of POST /v1/regressions/effects"
            )
        return fit_curves(regression, along[0], by)
    if by:
        raise _refusal("Only `plot=fit` takes `by`")
    if plot == "boundary":
        axes = list(dict.fromkeys(axes + numeric))
        if len(axes) < 2 or not {*axes} <= {*numeric} or not result.classes:
            raise _refusal("A boundary needs two numeric predictors, and classes as the response")
        return _boundary(regression, axes[0], axes[1])
    drawings = {
        "coefficients": _coefficients,
        "shrinkage": _shrinkage,
        "residuals": _residuals,
        "loss": _loss,
        "error": _error,
        "roc": _roc,
        "groups": _groups,
    }
    return drawings[plot](regression)


def sweep_picture(result: SweepResult, plot: str) -> Drawing:
    if plot == "error":
        name = "Penalty λ" if result.parameter == "lambda" else "Degree"
        return _error_curve(result.points, name, result.loss, result.best)
    if not result.terms or result.path is None:
        raise _refusal("Shrinkage needs a predictor, and a sweep over `lambdas`")
    strengths = [point.value for point in result.points]
    return partial(plots.shrinkage, strengths, result.path, result.terms, chosen=result.best)


def _default_plot(regression: Regression, numeric: list[str], axes: list[str]) -> Plot:
    result, outcome = regression.result, regression.estimate.outcome
    if result.trace and not axes:
        return "loss"
    columns = {name for factor in outcome.specification.factors for name in factor.sources}
    shown = axes or (numeric if len(numeric) == len(columns) else [])
    if len(shown) == 2 and result.classes:
        return "boundary"
    return "fit" if len(shown) == 1 and outcome.family.one_mean else "coefficients"


def _boundary(regression: Regression, x_name: str, y_name: str) -> Drawing:
    estimate, model = regression.estimate, regression.model
    x, y = estimate.sample.number(x_name), estimate.sample.number(y_name)
    side = GRID if model.coefficients.size < 200 else GRID // 4
    grids = [np.linspace(values.min(), values.max(), side) for values in (x, y)]
    mesh = dict(zip((x_name, y_name), (part.ravel() for part in np.meshgrid(*grids)), strict=True))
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
        x_name=x_name,
        y_name=y_name,
    )


def _coefficients(regression: Regression) -> Drawing:
    result = regression.result
    rows = [row for row in result.coefficients if row.column is not None] or result.coefficients
    if not rows:
        raise _refusal("An ordinal fit without predictors has no coefficients to draw")
    log_odds = regression.estimate.outcome.family.ratio == "odds_ratio"
    return partial(
        plots.coefficients,
        [row.title for row in rows],
        [row.estimate for row in rows],
        [row.ci_low for row in rows],
        [row.ci_high for row in rows],
        x_name="Estimate (log odds)" if log_odds else "Estimate",
        interval=interval_name(result),
    )


def _groups(regression: Regression) -> Drawing:
    result = regression.result
    if not result.group_effects:
        raise _refusal(
            "The groups' effects need a random effect, as in (1 | subject), and with very many "
            "groups `group_effects` set to true"
        )
    return partial(group_plot.group_effects, result.group_effects, result.confidence)


def _shrinkage(regression: Regression) -> Drawing:
    if regression.model.groups:
        raise _refusal("Shrinkage needs a penalty, which a fit with random effects does not take")
    estimate = regression.estimate
    outcome, sample, shrinkage = estimate.outcome, estimate.sample, estimate.shrinkage
    penalty = shrinkage.penalty if shrinkage else Penalty()
    strengths = default_strengths(outcome, sample, penalty)
    terms, path = shrinkage_path(outcome, sample, strengths, penalty)
    if not terms:
        raise _refusal("Shrinkage needs a predictor that varies")
    chosen = shrinkage.strength if shrinkage else None
    return partial(plots.shrinkage, strengths, path, terms, chosen=chosen)


def _residuals(regression: Regression) -> Drawing:
    estimate = regression.estimate
    if not estimate.outcome.family.one_mean:
        raise _refusal("Multinomial and ordinal fits have no single residual for a row")
    values = np.ldexp(deviance_residuals(estimate), estimate.outcome.variable.exponent)
    name = "Residual" if estimate.case_weights is None else "Weighted residual"
    name = name if estimate.linear else "Deviance residual"
    return partial(
        plots.residuals, estimate.outcome.mean(estimate.solution.eta), values, y_name=name
    )


def _loss(regression: Regression) -> Drawing:
    result = regression.result
    if result.trace is None:
        raise _refusal("A loss curve needs `solver` to be gd or sgd")
    name = f"{result.solver.upper()}, rate {result.trace.learning_rate:.3g}"
    return partial(evaluation.learning_curve, {name: (result.trace.steps, result.trace.loss)})


def _error(regression: Regression) -> Drawing:
    result, estimate = regression.result, regression.estimate
    loss = estimate.objective.family.loss_name
    if result.penalty and result.penalty.curve:
        return _error_curve(result.penalty.curve, "Penalty λ", loss, result.penalty.lambda_)
    if result.selection is None or result.selection.criterion != "cv":
        raise _refusal(
            "An error curve needs λ or a selection chosen by `cv`. POST /v1/regressions/sweep "
            "draws one over degrees"
        )
    points = [
        CurvePoint(value=count, train_loss=step.train_loss, held_out_loss=step.held_out_loss)
        for count, step in enumerate(result.selection.path)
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


def _roc(regression: Regression) -> Drawing:
    validation = regression.result.validation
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
