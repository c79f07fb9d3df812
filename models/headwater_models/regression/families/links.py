"""The symmetric distributions behind the logit and probit links."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from headwater_models.regression.numerics.blocks import Floats


@dataclass(frozen=True)
class Link:
    cdf: Callable[[Floats], Floats]
    log_cdf: Callable[[Floats], Floats]
    log_density: Callable[[Floats], Floats]
    density_slope: Callable[[Floats], Floats]  # the derivative of `log_density`
    quantile: Callable[[Floats], Floats]


LOGIT = Link(
    special.expit,
    special.log_expit,
    lambda x: -np.abs(x) - 2 * np.log1p(np.exp(-np.abs(x))),
    lambda x: -np.tanh(x / 2),
    special.logit,
)
PROBIT = Link(
    special.ndtr,
    special.log_ndtr,
    lambda x: -(np.square(x) + math.log(2 * math.pi)) / 2,
    np.negative,
    special.ndtri,
)
