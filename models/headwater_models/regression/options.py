"""Regression options. They import no NumPy, so the request schemas can inherit them."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from headwater_models.records import Options

MAX_DEGREE = 50
MAX_FORMULA = 50_000

FamilyName = Literal[
    "gaussian",
    "binomial",
    "multinomial",
    "ordinal",
    "poisson",
    "quasi_poisson",
    "negative_binomial",
]
LinkName = Literal["logit", "probit"]
PenaltyName = Literal["ridge", "lasso", "elastic_net", "firth"]
Transform = Literal["log", "log2", "log10", "log1p", "sqrt"]
SolverName = Literal["direct", "gd", "sgd"]
ErrorKind = Literal["classical", "HC0", "HC1", "HC2", "HC3"]
ReportFormat = Literal["text", "markdown", "latex"]
Adjustment = Literal["bonferroni", "holm", "benjamini_hochberg", "none"]

Name = Annotated[str, Field(min_length=1, max_length=1000)]
Level = Annotated[str, Field(max_length=1000)] | bool | int | float
Degree = Annotated[int, Field(ge=1, le=MAX_DEGREE)]
Lambda = Annotated[float, Field(ge=0, le=1e100)]
Confidence = Annotated[float, Field(ge=0.01, le=0.999999)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Formula = Annotated[str, Field(min_length=1, max_length=MAX_FORMULA)]


class Predictor(Options):
    """A column and how it enters the model."""

    column: Name
    degree: Degree = 1
    """Adds the powers up to this one."""
    categorical: bool | None = None
    """By default, text and boolean columns are categories."""
    reference: Level | None = None
    """The level that the others are compared with. By default the first in sorted order."""
    transform: Transform | None = None
    standardize: bool = False
    """Subtract the mean and divide by the standard deviation, after any transform."""
    text: bool = False
    """Use the text's embedding, under a ridge penalty."""

    @model_validator(mode="after")
    def _one_role(self) -> Self:
        numeric = self.degree > 1 or self.transform is not None or self.standardize
        category = bool(self.categorical) or self.reference is not None
        if numeric + category + self.text > 1 or (self.categorical is False and category):
            raise ValueError(
                "A predictor is a number (`degree`, `transform`, `standardize`), a category "
                "(`categorical`, `reference`) or `text`. Give the options of only one."
            )
        return self


class Interaction(Options):
    """The product of several predictors. List their main effects separately."""

    interaction: Annotated[list[Name | Predictor], Field(min_length=2, max_length=8)]


class Response(Options):
    column: Name
    transform: Transform | None = None


Predictors = Annotated[list[Name | Predictor | Interaction], Field(max_length=4096)]


class TermOptions(Options):
    """A model's terms: `formula`, or `response` and `predictors`."""

    formula: Formula | None = None
    """Such as `mpg ~ wt * factor(cyl) + poly(hp, 2)` or `rt ~ x + (1 + x | subject)`.

    It is never run as code.
    """
    response: Name | Response | None = None
    predictors: Predictors | None = None
    intercept: bool = True


class OutcomeOptions(Options):
    """How the response is modelled."""

    family: FamilyName = "gaussian"
    """The response is a number, two classes, unordered classes, ordered classes, or a count."""
    link: LinkName | None = None
    """For the binomial and ordinal families. By default `logit`."""
    event: Level | None = None
    """Binomial: the outcome whose probability is modelled. By default the last in sorted order."""
    reference: Level | None = None
    """Multinomial: the class that the others are compared with. By default the first."""
    order: Annotated[list[Level], Field(min_length=2, max_length=1000)] | None = None
    """Ordinal: the classes from lowest to highest. Numbers and ordered categories need none."""
    trials: Name | None = None
    """Binomial: a column of trials, of which the response counts the successes."""
    counts: Name | None = None
    """A column of how many cases each row stands for. The fit is that of the repeated rows."""
    weights: Name | None = None
    """A column that multiplies each row's deviance. n and the degrees of freedom count rows."""
    exposure: Name | None = None
    """For a response of counts: a column of exposures, whose logarithm is the offset."""


class Penalty(Options):
    """Minimise the deviance (for a linear fit, the RSS) plus a penalty on all but the intercept."""

    type: PenaltyName = "ridge"
    """Ridge is λ Σ β², and the lasso λ Σ |β|. The elastic net mixes them."""
    lambda_: Lambda | Literal["cv", "cv_1se"] = Field("cv", alias="lambda")
    """`cv` has the least held-out loss. `cv_1se` is the largest within one standard error of it."""
    l1_ratio: Annotated[float, Field(ge=0.001, le=1)] | None = None
    """Elastic net: the lasso's share of the penalty, which is glmnet's `alpha`. By default 0.5."""
    standardize: bool = True
    """Penalise each coefficient times its column's standard deviation (divisor n)."""

    @model_validator(mode="after")
    def _fields_suit_type(self) -> Self:
        if self.type == "firth" and self.lambda_ != "cv":
            raise ValueError("Firth's penalty has no `lambda`. Leave it out, or use ridge.")
        if self.l1_ratio and self.type != "elastic_net":
            raise ValueError("`l1_ratio` is for the elastic net. Set `type` to elastic_net.")
        return self

    @property
    def shrinks(self) -> bool:
        return self.type != "firth" and self.lambda_ != 0

    @property
    def lasso_share(self) -> float:
        return {"lasso": 1, "elastic_net": self.l1_ratio or 0.5}.get(self.type, 0)


class Descent(Options):
    """Settings of the `gd` and `sgd` solvers. None is needed."""

    learning_rate: Annotated[float, Field(gt=0, le=1e12)] | None = None
    """A fixed rate gives the textbook method, which may diverge. By default the rate adapts."""
    batch_size: Annotated[int, Field(ge=1, le=10**9)] | None = None
    """Rows for each step of `sgd`."""
    steps: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    """The most updates to make."""
    tolerance: Annotated[float, Field(ge=1e-14, le=1)] = 1e-9
    """Converged means a scale-free gradient below this."""
    scaling: Literal["auto", "standardize", "whiten", "none"] = "auto"
    """`auto` standardises the columns and, if the rate adapts, decorrelates them as needed."""


class Selection(Options):
    """Forward stepwise selection. A category, polynomial or interaction enters whole."""

    method: Literal["forward"] = "forward"
    criterion: Literal["rss", "aic", "bic", "cv"] = "aic"
    steps: Annotated[int, Field(ge=1, le=4096)] | None = None
    """The most terms to add. `rss` adds exactly this many."""
    p_values: bool = False
    """Add standard errors, intervals and p-values. They ignore the selection, so are too small."""


class Validation(Options):
    """How rows are held out. Scaling, selection and λ are chosen again inside each fold."""

    method: Literal["kfold", "leave_one_out", "split"] = "kfold"
    folds: Annotated[int, Field(ge=2, le=1000)] = 5
    stratify: Name | bool = True
    """Keep the shares of the response's classes, or of a named column's levels, in each fold."""
    group: Name | None = None
    """Rows that share this column's value are held out together."""
    group_copies: bool = True
    """Rows whose text predictors are copies or near copies are held out together."""
    dev: Annotated[float, Field(ge=0, le=0.45)] = 0.2
    """For `split`: the share of rows on which λ and the terms are chosen."""
    test: Annotated[float, Field(ge=0.01, le=0.5)] = 0.2


class FitOptions(Options):
    """How a model is estimated and validated."""

    reml: bool = True
    """A linear mixed fit's variances: by REML, or if false by maximum likelihood, as all others."""
    group_effects: bool | None = None
    """Whether a mixed fit lists each group's effects. By default it does, up to 100,000."""
    solver: SolverName = "direct"
    descent: Descent | None = None
    penalty: Penalty | None = None
    selection: Selection | None = None
    validation: Validation | None = None
    standard_errors: ErrorKind = "classical"
    cluster: Name | Annotated[list[Name], Field(min_length=1, max_length=2)] | None = None
    """One or two columns to cluster the standard errors by."""
    confidence: Confidence = 0.95
    diagnostics: bool = False
    """Add leverage, Cook's distances and a test of constant variance."""
    covariance: bool = False
    """Add the covariance matrix of the coefficients."""
    seed: Seed = 0

    @property
    def hides_inference(self) -> bool:
        return self.selection is not None and not self.selection.p_values

    @property
    def clusters(self) -> list[str]:
        return [self.cluster] if isinstance(self.cluster, str) else self.cluster or []


class ComparisonOptions(Options):
    validation: Validation = Validation()
    """The folds, which all models share. With `group`, whole groups are held out."""
    confidence: Confidence = 0.95
    """Of the intervals of the gains over the baseline."""
    row_gains: bool = False
    """List each held-out row's gain over the baseline."""
    seed: Seed = 0


class CorrelationOptions(Options):
    method: Literal["pearson", "spearman"] = "pearson"
    adjust: Adjustment = "bonferroni"
    """The correction for testing every distinct pair."""
    confidence: Confidence = 0.95


class Sweep(Options):
    """What to vary: one column's degree, or λ."""

    column: Name | None = None
    """The column whose degree varies. Not needed when the model has one numeric predictor."""
    degrees: Annotated[list[Degree], Field(min_length=1, max_length=MAX_DEGREE)] | None = None
    lambdas: (
        Annotated[list[Annotated[Lambda, Field(gt=0)]], Field(min_length=1, max_length=100)]
        | Literal["auto"]
        | None
    ) = None

    @model_validator(mode="after")
    def _one_axis(self) -> Self:
        if (self.degrees is None) == (self.lambdas is None):
            raise ValueError("Give either `degrees` or `lambdas`.")
        return self
