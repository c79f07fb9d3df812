"""A label's precision, recall and false-positive rate, with exact intervals."""

from typing import Any

import numpy as np

from headwater_models.classifier.data.safeguard_rows import RISK
from headwater_models.classifier.inference.verdicts import Flags
from headwater_models.classifier.report import LabelRates, Rate


def exact_interval(count: Any, rows: Any) -> tuple[Any, Any]:
    """Clopper and Pearson's bounds, each of which fails with probability `RISK`. Takes arrays."""
    from scipy.special import betaincinv

    lower = np.where(count > 0, betaincinv(count, rows - count + 1, RISK), 0.0)
    upper = np.where(count < rows, betaincinv(count + 1, rows - count, 1 - RISK), 1.0)
    return lower, upper


def rate(happened: Flags) -> Rate:
    count, rows = int(happened.sum()), len(happened)
    if not rows:
        return Rate(value=None, interval=None, rows=0)
    lower, upper = exact_interval(count, rows)
    return Rate(value=count / rows, interval=(float(lower), float(upper)), rows=rows)


def label_rates(label: str, given: Flags, true: Flags) -> LabelRates:
    return LabelRates(
        label=label,
        precision=rate(true[given]),
        recall=rate(given[true]),
        false_positive_rate=rate(given[~true]),
    )
