"""Chooses a fit's terms and λ from its training rows."""

import math
from dataclasses import dataclass, replace

from headwater_models.errors import InputError
from headwater_models.regression.design.outcome import Outcome
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.options import FitOptions
from headwater_models.regression.results import CurvePoint, SelectionPath
from headwater_models.regression.solvers import ridge
from headwater_models.regression.solvers.estimation import prepare
from headwater_models.regression.solvers.ridge import Ridge
from headwater_models.regression.validation.folds import Fold, inner_folds
from headwater_models.regression.validation.scores import Loss, curve_point, loss_of, pooled
from headwater_models.regression.validation.selection import select

WIDE = 100  # parameters
OVERFITTED = 1.15  # times the least held-out loss


@dataclass(frozen=True)
class Choices:
    outcome: Outcome  # with the selected terms
    ridge: Ridge | None = None
    curve: list[CurvePoint] | None = None
    selection: SelectionPath | None = None


def choose(
    outcome: Outcome, sample: Sample, options: FitOptions, folds: list[Fold] | None = None
) -> Choices:
    """Cross-validate on `folds` if given, and otherwise on new folds of `sample`."""
    penalty, path = options.penalty, None
    by_cv = penalty is not None and penalty.type == "ridge" and penalty.lambda_ == "cv"
    selects_by_cv = options.selection is not None and options.selection.criterion == "cv"
    if folds is None:
        wanted = by_cv or selects_by_cv
        folds = inner_folds(outcome, sample, options.validation, options.seed) if wanted else []
    if options.selection:
        selected, path = select(outcome, sample, options.selection, folds if selects_by_cv else [])
        outcome = replace(outcome, specification=selected)
    if penalty is None or penalty.type != "ridge" or penalty.lambda_ == 0:
        return Choices(outcome, selection=path)
    if penalty.lambda_ != "cv":
        return Choices(outcome, Ridge(penalty.lambda_, penalty.standardize), selection=path)
    strengths = default_strengths(outcome, sample, penalty.standardize)
    curve, best = ridge_curve(outcome, sample, strengths, penalty.standardize, folds, trim=True)
    return Choices(outcome, Ridge(best, penalty.standardize), curve[::-1], path)


def default_strengths(outcome: Outcome, sample: Sample, standardize: bool) -> list[float]:
    design, objective = prepare(outcome, sample, penalized=True)
    return ridge.grid(objective, design, standardize)


def ridge_curve(
    outcome: Outcome,
    sample: Sample,
    strengths: list[float],
    standardize: bool,
    folds: list[Fold],
    *,
    trim: bool = False,
) -> tuple[list[CurvePoint], float]:
    """The losses at each λ, with scaling learnt in each fold, and the λ of least held-out loss.

    `trim` leaves out the smallest λ of a wide likelihood fit, which cost the most, once the first
    fold has clearly overfitted.
    """
    trained: list[list[Loss]] = [[] for _ in strengths]
    tested: list[list[Loss]] = [[] for _ in strengths]
    for fold in folds:
        train, test = sample.take(fold.train), sample.take(fold.held_out)
        design, objective = prepare(outcome, train, penalized=True)
        matrix = design.encode(test).matrix
        for index, theta in enumerate(ridge.path(objective, design, strengths, standardize)):
            eta = outcome.eta(test, matrix, theta.reshape(-1, matrix.shape[1]).T)
            tested[index].append(loss_of(outcome, test, eta))
            deviance = objective.deviance(objective.eta(theta))
            trained[index].append(Loss(deviance, objective.total_weight))
            if trim and objective.size > WIDE and not outcome.family.linear:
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
