"""The t and F tests of a linear mixed fit, with Satterthwaite's degrees of freedom.

They are those of R's lmerTest (Kuznetsova, Brockhoff and Christensen 2017).
"""

from functools import cached_property

import numpy as np

from headwater_models.regression.numerics.blocks import Floats, Indices
from headwater_models.regression.numerics.factorization import householder, invert_triangle
from headwater_models.regression.results import Coefficient, Test
from headwater_models.regression.statistics import tails
from headwater_models.regression.statistics.inference import Inference


class SatterthwaiteInference(Inference):
    def coefficients(self, confidence: float) -> list[Coefficient]:
        rows = super().coefficients(confidence)
        if self.covariance is None:
            return rows
        degrees = self.covariance.degrees(self.root).tolist()
        for index, df in zip(self.fit.design.kept.tolist(), degrees, strict=True):
            fields = dict(rows[index])
            estimate, error, statistic = np.array(
                [fields[name] for name in ("estimate", "std_error", "statistic")], float
            )
            margin = tails.critical(confidence, df) * error
            fields |= {"df": df, "ci_low": estimate - margin, "ci_high": estimate + margin}
            rows[index] = Coefficient(**fields | tails.reported(tails.log_two_sided(statistic, df)))
        return rows

    def wald(
        self, columns: Indices, given: int = 0, contrasts: Floats | None = None
    ) -> Test | None:
        """The hypothesis is the one that least squares would test, as in lmerTest's Type II."""
        design = self.fit.design
        if self.covariance is None or given >= len(columns if contrasts is None else contrasts):
            return None
        harmless = self.centering_is_harmless(columns)
        combinations = (np.eye(len(design.gram)) if harmless else design.expansion.high)[columns]
        if contrasts is not None:
            combinations = contrasts @ combinations
        tested = combinations
        if given:  # adjust each for those that are given, and for the later ones
            ordered = np.vstack([combinations[:given], combinations[given:][::-1]])
            triangle = householder([(ordered @ self._plain_root).T], len(ordered))
            tested = np.asarray(
                np.linalg.solve(triangle.T / np.diag(triangle), ordered), np.float64
            )
            tested = tested[given:][::-1]
        rows = tested @ self.covariance.root
        if (test := self.covariance.wald(tested @ self.working, rows)) is None:
            return None
        if contrasts is None:  # the principal axes depend on the coefficients' units
            exponents = design.encoding.exponents()[columns[given:]]
            rows = np.ldexp(rows, np.maximum(exponents.min() - exponents, -100)[:, None])
        degrees = self.covariance.degrees(np.linalg.svd(rows, full_matrices=False)[2])
        return tails.f_test(test.statistic or 0, test.df, _pooled(degrees))

    @cached_property
    def _plain_root(self) -> Floats:
        """A root of the working coefficients' covariance under least squares."""
        design = self.fit.design
        root = invert_triangle(np.asarray(np.linalg.cholesky(design.gram, upper=True), np.float64))
        return root if design.basis is None else design.basis @ root


def _pooled(degrees: Floats) -> float:
    """The denominator at which F has the mean of these squared t (Fai and Cornelius 1996)."""
    if np.ptp(degrees) < 1e-3 * degrees.min():
        return float(degrees.mean())
    return 2.0 if degrees.min() <= 2 else 2 + 1 / float((1 / (degrees - 2)).mean())
