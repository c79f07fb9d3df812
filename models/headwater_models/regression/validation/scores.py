"""Scores of predictions on rows that a fit did not see."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from headwater_models.regression.design.outcome import Outcome
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.mixed.quadrature import expected_deviances
from headwater_models.regression.numerics.blocks import Floats, Mask, heartbeat
from headwater_models.regression.numerics.frequencies import total
from headwater_models.regression.results import CurvePoint, Roc, Scores
from headwater_models.roc import roc_points

ROC_POINTS = 200


@dataclass(frozen=True)
class Loss:
    """A weighted sum of deviances, in working units, and the sum of the weights."""

    total: float
    weight: float

    def mean(self, outcome: Outcome) -> float:
        """As the family's usual loss, in the response's units."""
        if not self.weight:
            return math.nan
        return outcome.squared_units(self.total / self.weight) * outcome.family.loss_scale


def loss_of(outcome: Outcome, sample: Sample, eta: Floats) -> Loss:
    """Rows whose `eta` is NaN could not be scored, and are left out."""
    scored, weights = ~np.isnan(eta[:, 0]), _weights(outcome, sample)
    deviances = outcome.family.deviance(outcome.y(sample)[scored], eta[scored])
    return Loss(float(deviances @ weights[scored]), float(weights[scored].sum()))


def pooled(losses: list[Loss]) -> Loss:
    return Loss(sum(loss.total for loss in losses), sum(loss.weight for loss in losses))


def curve_point(
    outcome: Outcome, value: float, train: list[Loss], held_out: list[Loss]
) -> CurvePoint:
    means = np.array([loss.total / loss.weight for loss in held_out if loss.weight])
    error = float(means.std(ddof=1)) / math.sqrt(len(means)) if len(means) > 1 else math.nan
    return CurvePoint(
        value=value,
        train_loss=pooled(train).mean(outcome),
        held_out_loss=pooled(held_out).mean(outcome),
        held_out_loss_se=Loss(error, 1).mean(outcome),
    )


def score(outcome: Outcome, sample: Sample, eta: Floats, variances: Floats) -> Scores:
    """`variances` has the error variance, or the alpha, of the fit that predicted each row.

    A mixed fit's include the variance of the row's group effects, and a binomial or Poisson one's
    are only that.
    """
    scored = np.flatnonzero(~np.isnan(eta[:, 0]))
    if not len(scored):
        return Scores(n=0)
    sample, eta, variances = sample.take(scored), eta[scored], variances[scored]
    y, weights, family = outcome.y(sample), _weights(outcome, sample), outcome.family
    loss = loss_of(outcome, sample, eta)
    n = sample.cases
    log_likelihood = total(log_likelihoods(outcome, sample, eta, variances), sample.counts)
    if outcome.classes:
        return Scores(n=n, log_likelihood=log_likelihood, **_of_classes(outcome, y, eta, weights))
    if outcome.specification.trial_counts:  # each row's successes, and then its failures
        weights = np.concatenate([weights * y, weights * (1 - y)])
        y, eta, used = np.repeat([1.0, 0], len(y)), np.vstack([eta, eta]), weights > 0
        by_trial = replace(outcome, classes=("failure", outcome.specification.response.name))
        figures = _of_classes(by_trial, y[used], eta[used], weights[used])
        return Scores(
            n=n, log_likelihood=log_likelihood, mean_deviance=loss.mean(outcome), **figures
        )
    # scikit-learn's metrics refuse an infinite prediction, which must give null scores here.
    mean = family.mean(eta)[:, 0]
    square = np.average(np.square(y - mean), weights=weights)
    moments = np.cov(y, mean, aweights=weights, ddof=0)
    exponent = outcome.variable.exponent
    return Scores(
        n=n,
        log_likelihood=log_likelihood,
        mse=outcome.squared_units(square),
        rmse=np.ldexp(np.sqrt(square), exponent),
        mae=np.ldexp(np.average(np.abs(y - mean), weights=weights), exponent),
        r_squared=1 - square / moments[0, 0],
        r=moments[0, 1] / np.sqrt(moments[0, 0] * moments[1, 1]),
        mean_deviance=None if family.linear else loss.mean(outcome),
    )


def log_likelihoods(outcome: Outcome, sample: Sample, eta: Floats, variances: Floats) -> Floats:
    """Of one case of each row. The arguments are those of `score`, without unscored rows."""
    y, weights = outcome.y(sample), _weights(outcome, sample) / sample.row_counts
    if outcome.family.linear:
        spread = variances / weights
        terms = np.log(2 * math.pi * spread) + np.square(y - eta[:, 0]) / spread
        return np.asarray(-terms / 2 - outcome.variable.exponent * math.log(2))
    if outcome.specification.random:
        trials = np.ones(len(sample)) if (given := outcome.trials(sample)) is None else given
        deviances = expected_deviances(outcome.family, y, trials, eta, variances)
        return outcome.saturated(sample) - weights / trials * deviances / 2
    result = np.empty(len(sample))
    for alpha in np.unique(variances).tolist():
        rows, fitted = np.flatnonzero(variances == alpha), replace(outcome, alpha=alpha)
        deviances = fitted.family.deviance(y[rows], eta[rows])
        result[rows] = fitted.saturated(sample.take(rows)) - weights[rows] * deviances / 2
    return result


def _of_classes(outcome: Outcome, y: Floats, eta: Floats, weights: Floats) -> dict[str, Any]:
    probs = outcome.family.probabilities(eta)
    curves = _roc_curves(outcome, y, probs, weights)
    return {
        "log_loss": np.average(outcome.family.deviance(y, eta), weights=weights) / 2,
        "accuracy": np.average(probs.argmax(axis=1) == y, weights=weights),
        "auc": curves[-1].auc if curves else None,
        "roc": curves,
    }


def _roc_curves(outcome: Outcome, y: Floats, probs: Floats, weights: Floats) -> list[Roc]:
    truth = y[:, None] == np.arange(len(outcome.classes))
    columns: list[tuple[str | None, Mask, Floats, Floats]] = [
        (name, truth[:, k], probs[:, k], weights) for k, name in enumerate(outcome.classes)
    ]
    micro = (None, truth.ravel(), probs.ravel(), weights.repeat(truth.shape[1]))
    one_curve = len(columns) == 2 and not outcome.family.per_class
    curves = []
    for name, actual, predicted, counts in columns[1:] if one_curve else [*columns, micro]:
        heartbeat()
        if actual.any() and not actual.all() and not np.isnan(predicted).any():
            curve = roc_points(actual, predicted, ROC_POINTS, counts)
            false, true = curve.false_rates.tolist(), curve.true_rates.tolist()
            curves.append(
                Roc(class_=name, auc=curve.area, false_positive_rate=false, true_positive_rate=true)
            )
    return curves


def _weights(outcome: Outcome, sample: Sample) -> Floats:
    weights = outcome.weights(sample)
    return np.ones(len(sample)) if weights is None else weights
