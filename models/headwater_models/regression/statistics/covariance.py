"""The covariance of the estimates: classical, heteroskedasticity-consistent or clustered."""

from dataclasses import dataclass

import numpy as np

from headwater_models.errors import InputError
from headwater_models.regression.design.matrix import row_norms
from headwater_models.regression.mixed.estimation import MixedEstimate
from headwater_models.regression.numerics.blocks import Floats, Indices, blocks, heartbeat
from headwater_models.regression.numerics.double_double import DoubleDouble
from headwater_models.regression.options import FitOptions
from headwater_models.regression.results import Test
from headwater_models.regression.solvers.estimation import Estimate
from headwater_models.regression.statistics.tails import chi2_test, f_test


@dataclass(frozen=True)
class Covariance:
    """root @ middle @ root.T. It is kept as factors, which have twice the digits of the product."""

    root: Floats  # (parameters, r): the encoding's working columns, then an ordinal fit's gaps
    middle: Floats | None  # (r, r); None is the identity
    df: int | None  # of t and F; None for z and χ². In a linear mixed fit, see `degrees`
    # Of a linear mixed fit, (any, r, r): the derivatives of `middle` in independent standard
    # normal errors of the variance parameters.
    slopes: Floats | None = None

    def errors(self, rows: Floats) -> Floats:
        """Standard errors of linear combinations, given as their products with `root`."""
        norms = row_norms(rows)
        if self.middle is None:
            return norms
        units = rows / np.where(norms > 0, norms, 1)[:, None]
        return np.asarray(norms * np.sqrt(np.einsum("ij,ij->i", units @ self.middle, units)))

    def degrees(self, rows: Floats) -> Floats:
        """The degrees of freedom of the combinations of `errors`; infinite for z tests.

        In a linear mixed fit they are Satterthwaite's: 2 v² / var(v), for a variance v.
        """
        inverses = np.full(len(rows), 1 / self.df if self.df else 0.0)
        if self.slopes is not None:
            norms = row_norms(rows)
            units = rows / np.where(norms > 0, norms, 1)[:, None]
            for slope in self.slopes:
                inverses += np.square(np.vecdot(units @ slope, units)) / 2
        with np.errstate(divide="ignore"):
            return np.asarray(1 / inverses)

    def wald(self, values: Floats, rows: Floats, given: int = 0) -> Test | None:
        """Test that `values` are zero, assuming that the first `given` of them are.

        None where their covariance is singular.
        """
        norms = row_norms(rows)
        if not given < len(values) <= rows.shape[1] or not (norms > 0).all():
            return None
        basis, triangle = np.linalg.qr((rows / norms[:, None]).T)
        if np.abs(np.diag(triangle)).min() < 1e-12:
            return None
        z = np.linalg.solve(triangle.T, values / norms)  # classically uncorrelated
        tested = z[given:]
        if self.middle is not None:
            robust, tiny = basis.T @ self.middle @ basis, 1e-12 * np.abs(self.middle).max()
            variance = robust[given:, given:]
            # With too few clusters to estimate `robust`, keep the classical contrasts.
            if given and np.linalg.eigvalsh(robust)[0] > tiny:
                slopes = np.linalg.solve(robust[:given, :given], robust[:given, given:])
                tested = tested - z[:given] @ slopes
                variance = variance - robust[given:, :given] @ slopes
            sizes, axes = np.linalg.eigh(variance)
            if sizes[0] <= tiny:
                return None
            tested = tested @ axes / np.sqrt(sizes)
        return self.test(float(tested @ tested), len(tested))

    def test(self, squares: float, count: int) -> Test:
        """Test a sum of `count` squared standardised estimates."""
        if self.df is None:
            return chi2_test(squares, count)
        return f_test(squares / count, count, self.df)


def covariance_of(fit: Estimate, options: FitOptions) -> Covariance | None:
    """None where the fit supports no standard errors."""
    root = fit.solution.root
    df = fit.df_residual if fit.estimates_scale else None
    if root is None or fit.shrinkage or not root.size or (df is not None and df < 1):
        return None
    middle = None
    if options.clusters:
        groups = [fit.sample.category(name).dense_codes() for name in options.clusters]
        middle = _clustered(fit, root, groups[0])
        if len(groups) == 2:  # Cameron, Gelbach and Miller 2011
            pairs = groups[0] * (groups[1].max() + 1) + groups[1]
            both = np.unique(pairs, return_inverse=True)[1]
            middle += _clustered(fit, root, groups[1]) - _clustered(fit, root, both)
        df = min(int(codes.max()) for codes in groups) if df else None
    elif options.standard_errors != "classical":
        middle = _heteroskedastic(fit, root, options.standard_errors)
    else:
        root = root * np.sqrt(fit.dispersion)
    gaps = fit.objective.gaps(root)
    parts = np.split(root[: len(root) - len(gaps)], fit.objective.family.outputs)
    working = [fit.design.working(DoubleDouble.of(part)).high for part in parts]
    slopes = fit.covariance_slopes if isinstance(fit, MixedEstimate) else None
    return Covariance(np.vstack([*working, gaps]), middle, df, slopes)


def _heteroskedastic(fit: Estimate, root: Floats, kind: str) -> Floats:
    """MacKinnon and White 1985."""
    counts = fit.sample.row_counts
    scores = _scores(fit) / np.sqrt(counts)[:, None]  # a row's cases each add their own square
    if kind in ("HC2", "HC3"):
        complement = 1 - fit.objective.leverages(fit.solution.eta, root) / counts
        if (alone := complement < 1e-10).any():
            raise InputError(
                f"{kind} divides by 1 - leverage, and row {fit.sample.rows[alone][0] + 1} has a "
                "leverage of 1: a term fits it alone. Use HC1, or merge rare levels.",
                code="full_leverage",
                param="standard_errors",
            )
        scores = scores / (complement if kind == "HC3" else np.sqrt(complement))[:, None]
    middle = np.zeros((root.shape[1],) * 2)
    for rows in blocks(len(scores), len(root)):
        part = np.array(list(fit.objective.score_columns(scores[rows], rows))).T @ root
        middle += part.T @ part
    return middle * (fit.sample.cases / max(fit.df_residual, 1) if kind == "HC1" else 1)


def _clustered(fit: Estimate, root: Floats, codes: Indices) -> Floats:
    """CR1, with the small-sample factors of Stata and of R's sandwich."""
    count = int(codes.max()) + 1
    if count < 2:
        raise InputError(
            "A `cluster` column has one value in the rows used, and needs at least two.",
            code="single_cluster",
            param="cluster",
        )
    sums = np.empty((len(root), count))
    for row, column in zip(sums, fit.objective.score_columns(_scores(fit)), strict=True):
        heartbeat()
        row[:] = np.bincount(codes, column)
    middle = np.zeros((root.shape[1],) * 2)
    for rows in blocks(count, len(root)):
        part = root.T @ sums[:, rows]
        middle += part @ part.T
    rows_factor = (fit.sample.cases - 1) / fit.df_residual if fit.linear else 1
    return middle * count / (count - 1) * rows_factor


def _scores(fit: Estimate) -> Floats:
    if fit.linear:  # the solver's residuals are more exact than y - eta
        return fit.residuals * fit.objective.row_weights[:, None]
    return fit.objective.scores(fit.solution.eta)
