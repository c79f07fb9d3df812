"""How much accuracy is lost if a fast stage answers its surest texts in place of the encoder.

A dev split is too small to count that: 0.3 points are one row in 333. But the stage is cheap to
cross-validate, which shows its errors on thousands of rows, and the dev split shows what share of
all those errors the encoder avoids. That share is smaller where the stage is surer. To say how much
smaller, the encoder is modelled as having the stage's evidence and normally distributed evidence of
its own. The model never lets the stage be the better of the two, as it often is on easy texts.
"""

import math
from dataclasses import dataclass

import numpy as np

from headwater_models.classifier.data.examples import Matrix
from headwater_models.classifier.inference.verdicts import Flags

MOST_LOSS = 0.003
_Z_ONE_SIDED_95 = 1.645
_STRENGTHS = np.geomspace(0.05, 20, 200)  # of the encoder's own evidence, as d'


@dataclass(frozen=True)
class StageRows:
    """Rows that the stage did not train on."""

    margins: Matrix
    """Minus infinity for a row that it may not answer."""
    wrong: Flags
    weights: Matrix

    @property
    def most_counted(self) -> float:
        """The loss that may be counted on these rows. Many rows can show a margin to spare."""
        return MOST_LOSS if len(self.wrong) < 1000 else MOST_LOSS * 2 / 3


def expected_losses(
    rows: StageRows, shared: StageRows, encoder_wrong: Flags, thresholds: Matrix
) -> Matrix:
    """The loss on new texts under each threshold, raised to allow for the noise of both sets.

    `shared` are the rows that the encoder did not train on either.
    """
    from sklearn.isotonic import isotonic_regression

    order = np.argsort(-rows.margins, kind="stable")
    wrong, weights = rows.wrong[order], rows.weights[order] / rows.weights.sum()
    # Each row's chance of being wrong. An error added at the top keeps it above 0.
    risks = isotonic_regression(np.r_[1.0, wrong], sample_weight=np.r_[weights.mean(), weights])[1:]
    avoided = _avoided_shares(risks, weights * risks, _most_avoided(shared, encoder_wrong))
    losses = weights * risks * avoided
    variances = np.square(weights * avoided) * risks
    bounds = np.r_[0, losses.cumsum() + np.sqrt(variances.cumsum())]
    bounds[1:][risks >= 0.5] = np.inf
    return np.asarray(bounds[(-rows.margins[order]).searchsorted(-thresholds, "right")])


def counted_losses(shared: StageRows, encoder_wrong: Flags, thresholds: Matrix) -> Matrix:
    """The loss on the shared rows under each threshold."""
    excess = shared.weights * (shared.wrong.astype(float) - encoder_wrong)
    return sums_above(shared.margins, excess, thresholds) / float(shared.weights.sum())


def sums_above(margins: Matrix, values: Matrix, thresholds: Matrix) -> Matrix:
    """For each threshold, the sum of the values whose margins reach it."""
    order = np.argsort(-margins)
    counts = (-margins[order]).searchsorted(-thresholds, "right")
    return np.asarray(np.r_[0, values[order].cumsum()][counts])


def _most_avoided(shared: StageRows, encoder_wrong: Flags) -> float:
    """An upper 95% bound on one minus the ratio of the encoder's errors to the stage's.

    One row is added on which only the stage is wrong, so that few errors do not look like a tie.
    """
    weights = np.r_[shared.weights, shared.weights.mean()]
    ours, theirs = weights * np.r_[shared.wrong, 1], weights * np.r_[encoder_wrong, 0]
    ratio = theirs.sum() / ours.sum()
    return float(1 - ratio + _Z_ONE_SIDED_95 * math.hypot(*(theirs - ratio * ours)) / ours.sum())


def _avoided_shares(risks: Matrix, errors: Matrix, overall: float) -> Matrix:
    """The share of its errors that the encoder avoids at each risk, given that of all `errors`."""
    from scipy.special import logit, ndtr

    levels, places = np.unique(risks.clip(max=0.5), return_inverse=True)
    strength = _STRENGTHS[:, None]
    needed = -logit(levels) / strength  # the evidence that it takes to overturn the stage's answer
    shares = ndtr(strength / 2 - needed) - (1 / levels - 1) * ndtr(-strength / 2 - needed)
    means = shares @ np.bincount(places, errors) / errors.sum()
    return np.asarray(shares[min(int(means.searchsorted(overall)), len(means) - 1), places])
