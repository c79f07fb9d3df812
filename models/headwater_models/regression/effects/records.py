"""The options and results of effects. They import no NumPy, so the schemas can inherit them."""

from typing import Annotated, Literal

from pydantic import Field

from headwater_models.notices import Notice
from headwater_models.records import Options, Result
from headwater_models.regression.options import Confidence, Level, Name
from headwater_models.regression.results import Number, Tested

EffectKind = Literal["slopes", "means", "contrasts"]
ScaleName = Literal["link", "response"]
EffectAdjustment = Literal["tukey", "holm", "bonferroni", "benjamini_hochberg", "none"]
Values = Level | Annotated[list[Level], Field(min_length=1, max_length=2048)]


class EffectOptions(Options):
    kind: EffectKind
    """Average slopes, estimated marginal means, or the means' pairwise differences."""
    variable: Name | Annotated[list[Name], Field(min_length=1, max_length=4096)] | None = None
    """A predictor's column. Several give each one's slopes, or the means of their combinations.

    Without it, `slopes` is of every predictor.
    """
    by: Name | Annotated[list[Name], Field(max_length=8)] | None = None
    """Other predictors, for each of whose levels the effects are given.

    A number is set to its mean and one standard deviation either side, unless `at` has values.
    """
    at: Annotated[dict[Name, Values], Field(max_length=4096)] = {}
    """Values to hold predictors at, as in `{"dose": [1, 2, 4], "sex": "f"}`."""
    scale: ScaleName | None = None
    """By default `response` for slopes and for a multinomial fit, and otherwise `link`."""
    adjust: EffectAdjustment | None = None
    """For the tests within each level of `by`. By default `tukey` for contrasts, else `none`."""
    confidence: Confidence = 0.95
    """The level of the intervals."""
    random_effects: bool = True
    """Slopes of a binomial or Poisson mixed fit: keep each row's group effects, or make them 0."""

    @property
    def variables(self) -> list[str]:
        return _names(self.variable)

    @property
    def groups(self) -> list[str]:
        return _names(self.by)

    @property
    def adjustment(self) -> EffectAdjustment:
        return self.adjust or ("tukey" if self.kind == "contrasts" else "none")

    def values_of(self, column: str) -> list[Level]:
        values = self.at[column]
        return values if isinstance(values, list) else [values]


def _names(given: str | list[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(dict.fromkeys(given or []))


class Effect(Tested):
    variable: str
    """The column, or for means and contrasts of several, their names."""
    level: str | None = None
    """A mean's level, a contrast such as `a - b`, or the level whose difference a slope is."""
    reference: str | None = None
    """Slopes of a category: the level that is subtracted."""
    pair: list[str] | None = None
    """Contrasts: the earlier level and the later one."""
    by: str | None = None
    """The level of `by`."""
    class_: str | None = Field(None, alias="class")
    """Multinomial and ordinal fits: the class whose probability or log odds this is of."""
    at: dict[str, float | str] = {}
    """The value of each column of `by`, and for a mean of `variable` too."""
    estimate: Number = None
    """Null where it cannot be estimated. A notice says why."""
    std_error: Number = None
    """By the delta method, from the fit's own covariance."""
    df: Number = None
    """Of the t test and the interval; Satterthwaite's in a linear mixed fit. Null for z."""
    ci_low: Number = None
    """The interval is adjusted too: Tukey's for `tukey`, and Bonferroni's for the others."""
    ci_high: Number = None
    ratio: Number = None
    """Contrasts on a log or log-odds scale: the ratio of the means, or the odds ratio."""
    ratio_ci_low: Number = None
    """The interval of `ratio`."""
    ratio_ci_high: Number = None


class Effects(Result):
    kind: EffectKind
    variable: list[str]
    """The columns whose effects these are."""
    by: list[str] = []
    """The columns by whose levels they are given."""
    scale: ScaleName
    quantity: str
    """What the estimates are of, in words, such as `log odds of passed = yes`."""
    adjust: EffectAdjustment
    """The adjustment in `p_value` and in the intervals."""
    confidence: float
    test: Literal["t", "z"] | None = None
    """Null for a fit without standard errors."""
    standard_errors: str | None = None
    """The fit's own: `classical`, `HC0` to `HC3`, or `clustered`."""
    held: dict[str, float | str] = {}
    """The predictors that were held at one value."""
    averaged_over: list[str] = []
    """Means and contrasts: the predictors over whose levels they are averaged, equally."""
    results: list[Effect]
    """For each level of `by`, each class, and each level of `variable`, in that order."""
    notices: list[Notice] = []
