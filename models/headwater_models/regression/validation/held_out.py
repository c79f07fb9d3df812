"""Validates the whole procedure on held-out rows: selection, λ, scaling and the fit."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from headwater_models.regression.design.outcome import Outcome
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.mixed.estimation import MixedEstimate, estimate_mixed
from headwater_models.regression.numerics.blocks import Floats
from headwater_models.regression.options import FitOptions, Validation
from headwater_models.regression.results import FoldResult, Scores, Validated
from headwater_models.regression.solvers.estimation import Estimate, estimate
from headwater_models.regression.validation.folds import Fold, make_folds
from headwater_models.regression.validation.scores import Loss, curve_point, loss_of, score
from headwater_models.regression.validation.tuning import Choices, choose, nothing_scored


@dataclass
class HeldOut:
    """Each row's prediction by a fit that did not see it. NaN marks rows that have none."""

    sample: Sample  # the folds' sample, whose rows the arrays follow
    eta: Floats
    variances: Floats  # see `score`
    rows: int = 0
    train: list[Loss] = field(default_factory=list)
    test: list[Loss] = field(default_factory=list)
    folds: list[FoldResult] = field(default_factory=list)
    unconverged: int = 0  # folds that were separated, or did not converge
    aliased: bool = False  # whether any fold lost a term to collinearity
    dev: Scores | None = None
    dev_choices: Choices | None = None

    @property
    def unscored(self) -> int:
        return self.rows - self.sample.take(np.flatnonzero(~np.isnan(self.eta[:, 0]))).cases


def hold_out(
    outcome: Outcome,
    sample: Sample,
    options: FitOptions,
    plan: Validation,
    progress: Callable[[float], None] = lambda fraction: None,
    *,
    refit: bool = False,
) -> HeldOut:
    """With `refit`, least squares too uses the folds, so that its rows match a mixed fit's."""
    mixed = bool(outcome.specification.random)
    plain = not (options.penalty or options.selection or plan.group) and options.solver == "direct"
    if plan.method == "leave_one_out" and plain and outcome.family.linear and not (mixed or refit):
        return _leave_one_out_by_leverage(outcome, sample)
    folds = make_folds(outcome, sample, plan, options.seed)
    sample = folds[0].sample
    held = HeldOut(
        sample, np.full((len(sample), outcome.family.width), np.nan), np.ones(len(sample))
    )
    for fold in folds:
        (train, test), dev = fold.samples(), sample.take(fold.dev)
        if len(dev):
            seen = np.flatnonzero(fold.parts != fold.held_out_part)
            inner = Fold(sample.take(seen), fold.parts[seen], fold.dev_part)
            held.dev_choices = choices = choose(outcome, inner.sample, options, [inner])
        else:
            choices = choose(outcome, train, options)
        fit: Estimate
        if mixed:
            fit = estimate_mixed(outcome, train, reml=options.reml, final=False)
        else:
            fit = estimate(choices.outcome, train, options, choices.shrinkage, final=False)
        held.eta[fold.held_out], held.variances[fold.held_out] = _predict(fit, test)
        if len(dev):
            held.dev = score(outcome, dev, *_predict(fit, dev))
        held.rows += test.cases
        held.unconverged += not fit.solution.converged
        held.aliased |= bool(fit.design.aliased)
        held.train.append(_train_loss(outcome, fit))
        held.test.append(loss_of(outcome, test, held.eta[fold.held_out]))
        held.folds.append(
            FoldResult(
                train_rows=train.cases,
                held_out_rows=test.cases,
                train_loss=held.train[-1].mean(outcome),
                held_out_loss=held.test[-1].mean(outcome),
                lambda_=choices.shrinkage.strength if choices.shrinkage else None,
                selected=choices.selection.selected if choices.selection else None,
            )
        )
        del fit  # free the design before the next fold builds its own
        progress(held.rows / sample.cases)
    if np.isnan(held.eta[:, 0]).all() and not held.unconverged:
        raise nothing_scored()
    return held


def summarize_held_out(outcome: Outcome, held: HeldOut, plan: Validation, seed: int) -> Validated:
    point = curve_point(outcome, 0, held.train, held.test)
    return Validated(
        method=plan.method,
        seed=seed,
        held_out=score(outcome, held.sample, held.eta, held.variances),
        train_loss=point.train_loss,
        held_out_loss=point.held_out_loss,
        held_out_loss_se=point.held_out_loss_se,
        dev=held.dev,
        unscored=held.unscored,
        folds=[] if plan.method == "leave_one_out" else held.folds,
    )


def _train_loss(outcome: Outcome, fit: Estimate) -> Loss:
    if fit.outcome.alpha:  # deviances at different θ do not compare, so the loss is Poisson's
        return loss_of(outcome, fit.sample, fit.solution.eta)
    return Loss(fit.deviance, fit.objective.total_weight)


def _predict(fit: Estimate, sample: Sample) -> tuple[Floats, Floats]:
    """The `eta` and `variances` of `score`."""
    matrix = fit.design.encode(sample).matrix
    eta = fit.outcome.eta(sample, matrix, fit.working_coefficients())
    eta = fit.objective.for_new_rows(eta, fit.solution.theta, fit.outcome.y(sample))
    if isinstance(fit, MixedEstimate):
        share, weights = fit.effects.share(sample), fit.outcome.case_weights(sample)
        variances = share.known_variance + share.new_variance
        if fit.linear:  # `score` divides a row's variance by its weight
            variances = fit.dispersion + variances * (1 if weights is None else weights)
        return eta + share.effect[:, None], variances
    variance = fit.deviance / fit.sample.cases if fit.linear else fit.outcome.alpha
    return eta * np.nan if fit.diverged else eta, np.full(len(sample), variance)


def _leave_one_out_by_leverage(outcome: Outcome, sample: Sample) -> HeldOut:
    """Least squares needs no refits: a row's held-out residual is its own over 1 - leverage."""
    fit = estimate(outcome, sample, final=False)
    assert fit.solution.root is not None
    counts = sample.row_counts
    complement = 1 - fit.objective.leverages(fit.solution.eta, fit.solution.root) / counts
    residuals = np.where(complement > 1e-10, fit.residuals[:, 0] / complement, np.nan)
    if np.isnan(residuals).all():
        raise nothing_scored()
    losses = fit.objective.row_weights / counts * np.square(residuals)
    eta = (fit.objective.y - residuals)[:, None]
    return HeldOut(
        sample,
        eta,
        (fit.deviance - losses * complement) / max(sample.cases - 1, 1),
        sample.cases,
        [Loss(fit.deviance, fit.objective.total_weight)],
        [loss_of(outcome, sample, eta)],
        aliased=bool(fit.design.aliased),
    )
