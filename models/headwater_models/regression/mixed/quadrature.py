"""A row's likelihood where its linear predictor is uncertain, as a held-out row's is."""

import numpy as np
from scipy import special

from headwater_models.regression.families import Family
from headwater_models.regression.numerics.blocks import Floats, heartbeat

NODES = 31


def expected_deviances(
    family: Family, y: Floats, trials: Floats, eta: Floats, variances: Floats
) -> Floats:
    """-2 log E[exp(-trials · deviance / 2)] over a normal predictor with mean `eta`, (rows,).

    By adaptive Gauss-Hermite quadrature: the nodes are centred on each integrand's mode.
    """
    sds, modes = np.sqrt(variances), np.zeros(len(y))

    def predictor(standard: Floats) -> Floats:
        heartbeat()
        return eta + (sds * standard)[:, None]

    for _ in range(200):
        at = predictor(modes)
        curvatures = 1 + variances * trials * family.observed_curvature(y, at)
        steps = (sds * trials * family.score(y, at)[:, 0] - modes) / curvatures
        modes += steps / np.maximum(np.abs(steps * sds), 1)
        if not np.abs(steps * np.sqrt(curvatures)).max() > 1e-3:
            break
    widths, total = 1 / np.sqrt(curvatures), np.full(len(y), -np.inf)
    nodes, weights, weights_sum = special.roots_hermitenorm(NODES, mu=True)
    for node, weight in zip(nodes, weights / weights_sum, strict=True):
        standard = modes + widths * node
        exponent = node**2 - np.square(standard) - trials * family.deviance(y, predictor(standard))
        total = np.logaddexp(total, np.log(weight * widths) + exponent / 2)
    return np.asarray(-2 * total)
