"""Regression results. They import no NumPy, so the reply schemas can use them."""

import math
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from headwater_models.notices import Notice
from headwater_models.records import Result
from headwater_models.regression.options import (
    Adjustment,
    FamilyName,
    LinkName,
    PenaltyName,
    SolverName,
)


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


# A figure that does not exist, or that a double cannot hold, is null.
Number = Annotated[float | None, AfterValidator(_finite)]
Matrix = list[list[float | None]]


class Tested(Result):
    statistic: Number = None
    p_value: Number = None
    """Never 0: below 2.2e-308 this is that bound, and `log10_p` has the value."""
    log10_p: Number = None


class Test(Tested):
    distribution: Literal["F", "chi2"]
    df: int
    df_denominator: int | float | None = None
    """In a linear mixed fit it is Satterthwaite's, and has a fraction."""


class TermTest(Test):
    """A Type II Wald test: the term given all others, but the interactions that contain it."""

    term: str


class Coefficient(Tested):
    term: str
    column: str | None = None
    level: str | None = None
    class_: str | None = Field(None, alias="class")
    estimate: Number = None
    """Null where the term cannot be estimated. A notice says why."""
    std_error: Number = None
    df: Number = None
    """In a linear mixed fit: Satterthwaite's degrees of freedom, for the test and the interval."""
    ci_low: Number = None
    ci_high: Number = None
    standardized: Number = None
    """The estimate times its column's standard deviation; in a linear fit, over the response's."""
    odds_ratio: Number = None
    rate_ratio: Number = None
    ratio_ci_low: Number = None
    """The interval of the odds ratio or the rate ratio."""
    ratio_ci_high: Number = None
    vif: Number = None

    @property
    def title(self) -> str:
        return self.term if self.class_ is None else f"{self.class_}: {self.term}"


class RandomEffect(Result):
    """How much an intercept or a slope varies between groups."""

    group: str
    """The grouping: a column, or `b:a` for b within a."""
    term: str
    """Named as a coefficient is."""
    sd: Number
    variance: Number
    correlations: dict[str, Number] = {}
    """With the earlier effects in the same brackets, by their `term`. Null at a variance of 0."""


class GroupEffect(Result):
    """Each group's own deviation in an intercept or a slope: its conditional mode, or BLUP."""

    group: str
    term: str
    levels: list[str]
    """The groups, in the order of `estimates` and `std_errors`."""
    estimates: list[Number]
    std_errors: list[Number]
    """Given the coefficients and the variances, as lme4's conditional standard deviations."""


class Dropped(Result):
    reason: Literal["where", "missing", "zero_weight"]
    column: str
    count: int
    rows: list[int]
    """The first 100 of them. The table's first data row is 1."""


class Residuals(Result):
    """Of a linear fit's weighted residuals, or of deviance residuals."""

    quantiles: list[Number]
    """Minimum, lower quartile, median, upper quartile and maximum."""
    skewness: Number = None
    kurtosis: Number = None
    """3 for a normal distribution."""
    durbin_watson: Number = None
    jarque_bera: Test | None = None


class InfluentialRow(Result):
    row: int
    fitted: Number
    residual: Number
    leverage: Number
    studentized: Number
    """Externally studentised in a linear fit; otherwise the standardised Pearson residual."""
    cooks_distance: Number


class Diagnostics(Result):
    influential: list[InfluentialRow]
    """Up to 100 rows, by decreasing Cook's distance."""
    max_leverage: Number
    breusch_pagan: Test | None = None
    """Koenker's test of constant variance."""


class Trace(Result):
    """An iterative solver's history, thinned to a few hundred points."""

    steps: list[int]
    loss: list[Number]
    """Half the penalised deviance per row: half the MSE, or the log loss."""
    path: list[list[Number]]
    """For each of `steps`, the estimates in the order of `coefficients`."""
    learning_rate: float
    batch_size: int | None
    scaling: str
    diverged: bool


class CurvePoint(Result):
    value: float
    """The degree or λ."""
    train_loss: Number
    """MSE (gaussian), log loss (classes), or the mean binomial (trials) or Poisson deviance."""
    held_out_loss: Number
    held_out_loss_se: Number = None


class PenaltyUsed(Result):
    type: PenaltyName
    objective: str
    lambda_: float | None = Field(None, alias="lambda")
    standardize: bool | None = None
    l1_ratio: float | None = None
    """The lasso's share of an elastic net."""
    effective_df: Number = None
    nonzero: int | None = None
    """How many penalised coefficients the lasso or the elastic net kept."""
    curve: list[CurvePoint] | None = None
    """The cross-validation that chose λ."""


class Step(Result):
    added: str | None
    """Null for the starting model."""
    parameters: int
    deviance: Number
    """The RSS of a linear fit."""
    aic: Number
    bic: Number
    train_loss: Number = None
    """The loss on all rows, in the measure of `held_out_loss`."""
    held_out_loss: Number = None


class SelectionPath(Result):
    criterion: str
    selected: list[str]
    path: list[Step]


class Roc(Result):
    class_: str | None = Field(alias="class")
    """Null for the micro-average."""
    auc: float
    false_positive_rate: list[float]
    true_positive_rate: list[float]


class Scores(Result):
    n: int
    mse: Number = None
    rmse: Number = None
    mae: Number = None
    r_squared: Number = None
    r: Number = None
    mean_deviance: Number = None
    log_loss: Number = None
    log_likelihood: Number = None
    accuracy: Number = None
    auc: Number = None
    """Of the event; in a multinomial fit, the micro-average."""
    roc: list[Roc] | None = None


class FoldResult(Result):
    train_rows: int
    held_out_rows: int
    train_loss: Number
    held_out_loss: Number
    lambda_: float | None = Field(None, alias="lambda")
    selected: list[str] | None = None


class Validated(Result):
    method: str
    seed: int
    held_out: Scores
    """Over all held-out rows together. For `split`, the test rows."""
    train_loss: Number
    held_out_loss: Number
    held_out_loss_se: Number = None
    dev: Scores | None = None
    unscored: int = 0
    """Held-out rows with a level that their training rows lack."""
    folds: list[FoldResult] = []
    """Left out for leave-one-out."""


class Fit(Result):
    formula: str
    family: FamilyName
    link: LinkName | None = None
    """Of a binomial or an ordinal fit."""
    response: str
    event: str | None = None
    classes: list[str] | None = None
    """The reference class, or an ordinal fit's lowest, comes first."""
    references: dict[str, str] = {}
    """The reference level of each category."""
    n: int
    """The rows used, or with `counts` the cases that they stand for."""
    rows_used: int | None = None
    """With `counts`: the table's rows that were used."""
    trials: int | None = None
    """The trials of all rows together."""
    dropped: list[Dropped] = []
    df_model: int | None = None
    df_residual: int | None = None
    coefficients: list[Coefficient]
    thresholds: list[Coefficient] | None = None
    """Ordinal: the cut points. P(class ≤ k) = F(threshold k - the coefficients' sum)."""
    covariance: Matrix | None = None
    """If asked for: of `coefficients`, in their order. It is the one behind `std_error`."""
    random_effects: list[RandomEffect] | None = None
    """A mixed fit's variances and correlations. The residual's is in `residual_sd`."""
    group_counts: dict[str, int] | None = None
    """The number of groups in each of a mixed fit's groupings."""
    group_effects: list[GroupEffect] | None = None
    """For each of `random_effects`, every group's own effect."""
    reml: bool | None = None
    """Whether a mixed fit is by REML, so that `log_likelihood` is the restricted one."""
    singular: bool | None = None
    """Whether a mixed fit lies on the boundary, as with a variance of 0 or a correlation of ±1."""
    test: Literal["t", "z"] | None = None
    standard_errors: str | None = None
    clusters: dict[str, int] | None = None
    confidence: float
    r_squared: Number = None
    r_squared_kind: Literal["centered", "uncentered"] | None = None
    r_squared_centered: Number = None
    r_squared_marginal: Number = None
    """Mixed fits: the share of variance that the fixed effects explain."""
    r_squared_conditional: Number = None
    """Mixed fits: the share that the fixed and the random effects explain together."""
    adjusted_r_squared: Number = None
    pseudo_r_squared: Number = None
    """McFadden's."""
    residual_sd: Number = None
    deviance: Number = None
    """The RSS of a linear fit. In a mixed fit, -2 times `log_likelihood`."""
    null_deviance: Number = None
    dispersion: Number = None
    """For counts and trials: Pearson's χ² over the residual degrees of freedom."""
    theta: Number = None
    """Negative binomial: the variance is μ + μ² / θ. Null if there is no overdispersion."""
    theta_std_error: Number = None
    """The classical standard error of `theta`."""
    log_likelihood: Number = None
    aic: Number = None
    """As in R, a linear fit's variance and a negative binomial's θ count as parameters."""
    bic: Number = None
    model_test: Test | None = None
    """F or likelihood ratio against the null model; Wald with robust errors or groups."""
    term_tests: list[TermTest] = []
    residuals: Residuals | None = None
    diagnostics: Diagnostics | None = None
    solver: SolverName
    method: str
    converged: bool
    iterations: int
    separating: list[str] | None = None
    """Terms that separate the outcome, so that the likelihood has no maximum."""
    trace: Trace | None = None
    penalty: PenaltyUsed | None = None
    selection: SelectionPath | None = None
    validation: Validated | None = None
    notices: list[Notice] = []


class Prediction(Result):
    value: Number = None
    """The mean response; the event's probability; or the likeliest class's probability."""
    std_error: Number = None
    ci_low: Number = None
    """The confidence interval of `value`."""
    ci_high: Number = None
    prediction_low: Number = None
    """Linear fits: the interval for a new observation."""
    prediction_high: Number = None
    label: str | None = None
    """The likeliest class."""
    probs: dict[str, float] | None = None
    new_groups: list[str] | None = None
    """Mixed fits: the groupings in which the row's group is new or missing, so its effect is 0."""
    reason: str | None = None
    """Why `value` is null."""


class HeldOutGain(Tested):
    """A model's held-out log-likelihood minus the baseline's, with a two-sided paired t test."""

    total: Number
    """Over all held-out rows, in nats. Above 0, the model predicts better than the baseline."""
    mean: Number = None
    """For one row."""
    std_error: Number = None
    """Of `mean`, as is the interval."""
    ci_low: Number = None
    ci_high: Number = None
    df: int | None = None
    clustered_by: list[str] = []
    """The groupings by which `std_error` is clustered."""
    rows: list[Number] | None = None
    """With `row_gains`: the gain in each of the comparison's `held_out_rows`."""


class ComparedModel(Result):
    formula: str
    parameters: int
    """The coefficients, and a mixed fit's variances and correlations, but not the residual's."""
    deviance: Number
    log_likelihood: Number
    aic: Number
    bic: Number
    held_out: Scores
    likelihood_ratio: Test | None = None
    """Against the model before it, where one is nested in the other."""
    f_test: Test | None = None
    baseline_gain: HeldOutGain | None = None
    """Against the first model, on held-out rows. The two need not be nested."""
    baseline_likelihood_ratio: Test | None = None
    """Against the first model, where one is nested in the other."""


class Comparison(Result):
    n: int
    dropped: list[Dropped] = []
    models: list[ComparedModel]
    held_out_rows: list[int] | None = None
    """With `row_gains`: the rows that every model scored. The table's first data row is 1."""
    notices: list[Notice] = []


class SweepResult(Result):
    n: int
    dropped: list[Dropped] = []
    parameter: Literal["degree", "lambda"]
    loss: str
    points: list[CurvePoint]
    best: float | None
    """The value with the least held-out loss."""
    terms: list[str] | None = None
    path: list[list[Number]] | None = None
    """For each λ, the standardised estimates of `terms` on all rows."""
    notices: list[Notice] = []


class Correlations(Result):
    """Square matrices in the order of `columns`. Each pair uses the rows that have both."""

    columns: list[str]
    method: str
    adjust: Adjustment
    confidence: float
    r: Matrix
    n: list[list[int]]
    covariance: Matrix
    ci_low: Matrix
    ci_high: Matrix
    p_value: Matrix
    log10_p: Matrix
    p_adjusted: Matrix
    log10_p_adjusted: Matrix
    dropped: list[Dropped] = []
    notices: list[Notice] = []
