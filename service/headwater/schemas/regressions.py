"""Fitting, comparing and reporting regressions."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from headwater.schemas.base import ModelName, ModelRef, Reply, Request, examples
from headwater.schemas.datasets import ColumnName, TableSource
from headwater_models.regression.options import (
    ComparisonOptions,
    FitOptions,
    Level,
    OutcomeOptions,
    Penalty,
    ReportFormat,
    Seed,
    Sweep,
    TermOptions,
    Validation,
)
from headwater_models.regression.results import Fit

Operator = Literal["eq", "ne", "lt", "le", "gt", "ge", "in", "not_in", "missing", "not_missing"]
Policy = Literal["if_better", "always", "never"]
Plot = Literal[
    "fit", "boundary", "coefficients", "shrinkage", "residuals", "loss", "error", "roc", "groups"
]

Caption = Annotated[str, Field(max_length=1000)]

_ROWS = [{"y": y, "x": x} for x, y in enumerate([1.1, 1.9, 3.2, 3.9, 5.1, 6.3, 6.8, 8.1])]


class Condition(Request):
    """A filter on one column. A missing cell passes only `missing`."""

    column: ColumnName
    op: Operator = "eq"
    value: Level | Annotated[list[Level], Field(max_length=10_000)] | None = None

    @model_validator(mode="after")
    def _value_suits_op(self) -> Self:
        wants_list, wants_none = self.op in ("in", "not_in"), self.op.endswith("missing")
        if isinstance(self.value, list) != wants_list or (self.value is None) != wants_none:
            wanted = (
                "a list as `value`" if wants_list else "no `value`" if wants_none else "one `value`"
            )
            raise ValueError(f"`{self.op}` takes {wanted}.")
        return self


class FilteredSource(TableSource):
    where: Annotated[list[Condition], Field(max_length=64)] = []
    """Only rows that pass every condition are used."""


class RegressionRequest(FitOptions, OutcomeOptions, TermOptions, FilteredSource):
    model_config = examples({"rows": _ROWS, "response": "y", "predictors": ["x"], "name": "line"})

    encoder: ModelRef = "minilm"
    """The model that embeds text predictors."""
    name: ModelName | None = None
    """Store the fit as a new version of this model, for `POST /v1/predict`."""
    promote: Policy = "if_better"
    """With `if_better` the new version goes live unless it did not converge, models something
    else, or lacks a class or level of the live one. A name's first version always goes live."""
    report: ReportFormat | None = None
    """Add the fit as a table in this format."""


class RegressionPromotion(Reply):
    policy: Policy
    promoted: bool
    reason: str
    against: int | None = None
    """The version that was live."""


class RegressionReply(Fit):
    model: str | None = None
    version: int | None = None
    promotion: RegressionPromotion | None = None
    """Whether a stored fit went live, and why."""
    precision: str = "fp64"
    inputs: dict[str, str] = {}
    """The columns that `POST /v1/predict` needs, each as `number`, `category` or `text`."""
    encoder: str | None = None
    """The model and version that embedded the text predictors."""
    report: str | None = None


class ComparisonRequest(ComparisonOptions, OutcomeOptions, FilteredSource):
    model_config = examples(
        {"rows": _ROWS, "models": [{"formula": "y ~ x"}, {"formula": "y ~ poly(x, 2)"}]}
    )

    models: Annotated[list[TermOptions], Field(min_length=2, max_length=16)]
    """Models of the same response. Each is tested against the one before it, and against the
    first, which is the baseline."""


class SweepRequest(OutcomeOptions, TermOptions, FilteredSource):
    model_config = examples({"rows": _ROWS, "formula": "y ~ x", "sweep": {"degrees": [1, 2, 3]}})

    sweep: Sweep
    penalty: Penalty | None = None
    """With `degrees`, the penalty of every fit. With `lambdas`, its kind, but not its λ."""
    validation: Validation = Validation()
    encoder: ModelRef = "minilm"
    seed: Seed = 0


class ReportRequest(Request):
    model_config = examples({"models": ["line"], "format": "markdown"})

    models: Annotated[list[ModelRef], Field(min_length=1, max_length=16)]
    """Stored regressions. One is shown in full, and several side by side."""
    format: ReportFormat = "text"
    digits: Annotated[int, Field(ge=1, le=17)] = 4
    """Significant digits."""
    rename: Annotated[dict[ColumnName, Caption], Field(max_length=4096)] = {}
    """New names for terms, columns, groupings or responses, as in `{"wt": "Weight"}`."""
    titles: Annotated[list[Caption], Field(max_length=16)] | None = None
    """A heading for each of `models`. By default their names."""
    caption: Caption | None = None
    """The table's title. By default a single fit's formula."""

    @model_validator(mode="after")
    def _a_title_each(self) -> Self:
        if self.titles is not None and not len(self.models) == len(self.titles) == len(
            set(self.titles)
        ):
            raise ValueError("`titles` needs a different heading for each of `models`.")
        return self


class ReportReply(Reply):
    format: ReportFormat
    report: str
