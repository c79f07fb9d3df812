"""The figures of a tagger's report. Imports only pydantic: replies use these too."""

from typing import Literal

from headwater_models.records import Result

MistakeKind = Literal["missed", "spurious", "wrong_label", "wrong_boundary"]


class SpanRates(Result):
    """A span is right only if its start, its end and its label all are."""

    precision: float
    """The share of the predicted spans that are right, or 0 if there are none."""
    recall: float
    """The share of the true spans that were found, or 0 if there are none."""
    f1: float
    """The harmonic mean of precision and recall."""
    support: int
    """The number of true spans."""
    predicted: int
    """The number of predicted spans."""


class LabelScores(SpanRates):
    label: str
    """The label that these figures are for."""


class SpanMetrics(SpanRates):
    """`precision`, `recall` and `f1` are over all spans, which seqeval calls the micro average."""

    macro_f1: float
    """The mean of the labels' F1."""
    weighted_f1: float
    """The mean of the labels' F1, weighted by their support."""
    rows: int
    """The number of texts that were scored."""


class SpanConfusion(Result):
    kind: MistakeKind
    """`wrong_boundary` is a span that overlaps the true one, with any label."""
    label: str | None
    """The true label. Null for a spurious span."""
    predicted: str | None
    """The predicted label. Null for a missed span."""
    count: int
    """How often it happened."""


class SpanMistake(SpanConfusion):
    text: str | None
    """The true span's text."""
    predicted_text: str | None
    """The predicted span's text."""
    row: int
    """The first row with this mistake, counted from 1."""


class SpanFigures(Result):
    metrics: SpanMetrics
    """The scores over all labels."""
    by_label: list[LabelScores]
    """The scores of each label that is true or predicted in some row."""
    confusions: list[SpanConfusion]
    """The commonest mistakes by kind and label."""
