"""Chooses a fit's terms and λ from its training rows."""

import math
from dataclasses import dataclass, replace

from headwater_models.errors import InputError
from headwater_models.regression.design.outcome import Outcome
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.options import FitOptions, Penalty
from headwater_models.regression.results import CurvePoint, SelectionPath
from headwater_models.regression.solvers import shrinkage
from headwater_models.regression.solvers.estimation import prepare
from headwater_models.regression.solvers.shrinkage import Shrinkage
from headwater_models.regression.validation.folds import Fold, inner_folds
from headwater_models.regression.validation.scores import Loss, curve_point, loss_of, pooled
from headwater_models.regression.validation.selection import select

WIDE = 100  # parameters
OVERFITTED = 1.15  # times the least held-out loss


@dataclass(frozen=True)
class Choices:
    outcome: Outcome  # with the selected terms
    shrinkage: Shrinkage | None = None
    curve: list[CurvePoint] | None = None
    selection: SelectionPath | None = None


def choose(
    outcome: Outcome, sample: Sample, options: FitOptions, folds: list[Fold] | None = None
) -> Choices:
    """Cross-validate on `folds` if given, and otherwise on new folds of `sample`."""
    penalty, path = options.penalty, None
    by_cv = penalty is not None and penalty.shrinks and isinstance(penalty.lambda_, str)
    selects_by_cv = options.selection is not None and options.selection.criterion == "cv"
    if folds is None:
        wanted = by_cv or selects_by_cv
        folds = inner_folds(outcome, sample, options.validation, options.seed) if wanted else []
    if options.selection:
        selected, path = select(outcome, sample, options.selection, folds if selects_by_cv else [])
        outcome = replace(outcome, specification=selected)
    if penalty is None or not penalty.shrinks:
        return Choices(outcome, selection=path)
    if not isinstance(penalty.lambda_, str):
        return Choices(outcome, Shrinkage(penalty.lambda_, penalty), selection=path)
    strengths = default_strengths(outcome, sample, penalty)
    curve, best = penalty_curve(outcome, strengths, penalty, folds, trim=True)
    if penalty.lambda_ == "cv_1se":
        best = _within_one_error(curve, best)
    return Choices(outcome, Shrinkage(best, penalty), curve[::-1], path)


def _within_one_error(curve: list[CurvePoint], best: float) -> float:
    """The largest λ whose held-out loss is within a standard error of the least."""
    least = next(point for point in curve if point.value == best)
    limit = (least.held_out_loss or 0) + (least.held_out_loss_se or 0)
    near = (p.value for p in curve if p.held_out_loss is not None and p.held_out_loss <= limit)
    return max(near, default=best)


def default_strengths(outcome: Outcome, sample: Sample, penalty: Penalty) -> list[float]:
    design, objective = prepare(outcome, sample, penalized=True)
    return shrinkage.grid(objective, design, penalty)


def penalty_curve(
    outcome: Outcome,
    strengths: list[float],
    penalty: Penalty,
    folds: list[Fold],
    *,
    trim: bool = False,
) -> tuple[list[CurvePoint], float]:
    """The losses at each λ, with scaling learnt in each fold, and the λ of least held-out loss.

    `trim` leaves out the smallest λ of a wide fit that needs iterations, which cost the most, once
    the first fold has clearly overfitted.
    """
    trained: list[list[Loss]] = [[] for _ in strengths]
    tested: list[list[Loss]] = [[] for _ in strengths]
    for fold in folds:
        train, test = fold.samples()
        design, objective = prepare(outcome, train, penalized=True)
        matrix, y = design.encode(test).matrix, outcome.y(test)
        for index, theta in enumerate(shrinkage.path(objective, design, strengths, penalty)):
            products = outcome.eta(test, matrix, objective.coefficients(theta))
            tested[index].append(loss_of(outcome, test, objective.for_new_rows(products, theta, y)))
            deviance = objective.deviance(objective.eta(theta))
            trained[index].append(Loss(deviance, objective.total_weight))
            if (
                trim
                and objective.size > WIDE
                and (penalty.lasso_share or not outcome.family.linear)
            ):
                totals = [losses[0].total for losses in tested[: index + 1]]
                if index > 4 and min(totals[-2:]) > OVERFITTED * min(totals):
                    strengths = strengths[: index + 1]
                    del trained[index + 1 :], tested[index + 1 :]
                    break
        trim = False
    if not pooled(tested[0]).weight:
        raise nothing_scored()
    totals = [pooled(losses).total for losses in tested]
    best = min(zip(totals, strengths, strict=True), key=lambda t: (math.isnan(t[0]), t[0]))[1]
    points = zip(strengths, trained, tested, strict=True)
    return [curve_point(outcome, *point) for point in points], best


def nothing_scored() -> InputError:
    return InputError(
        "No held-out row can be scored: each has a level that the training rows lack. Leave out "
        "the category that is an identifier, or that the folds are grouped by.",
        code="invalid_validation",
        param="validation",
    )
