"""Span precision, recall and F1, as seqeval computes them, and the commonest mistakes."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from headwater_models.tagger.report import (
    LabelScores,
    MistakeKind,
    SpanConfusion,
    SpanFigures,
    SpanMetrics,
    SpanMistake,
    SpanRates,
)
from headwater_models.tagger.spans import Span, TaggedText

MOST_MISTAKES = 50
QUOTED_CHARACTERS = 200


class Answered(NamedTuple):
    example: TaggedText
    predicted: tuple[Span, ...]


def by_label(rows: Iterable[Answered]) -> list[LabelScores]:
    true, given, right = Counter[str](), Counter[str](), Counter[str]()
    for example, predicted in rows:
        true.update(span.label for span in example.spans)
        given.update(span.label for span in predicted)
        right.update(span.label for span in set(example.spans).intersection(predicted))
    return [
        LabelScores(label=label, **dict(rates(right[label], true[label], given[label])))
        for label in sorted(true | given)
    ]


def rates(right: int, support: int, predicted: int) -> SpanRates:
    return SpanRates(
        precision=right / max(predicted, 1),
        recall=right / max(support, 1),
        f1=2 * right / max(support + predicted, 1),
        support=support,
        predicted=predicted,
    )


def metrics(rows: Sequence[Answered]) -> SpanMetrics:
    labels = by_label(rows)
    right = sum(round(one.recall * one.support) for one in labels)
    support = sum(one.support for one in labels)
    return SpanMetrics(
        **dict(rates(right, support, sum(one.predicted for one in labels))),
        macro_f1=sum(one.f1 for one in labels) / max(len(labels), 1),
        weighted_f1=sum(one.f1 * one.support for one in labels) / max(support, 1),
        rows=len(rows),
    )


def figures(rows: Sequence[Answered]) -> tuple[SpanFigures, list[SpanMistake]]:
    """The figures, which quote no text, and the commonest mistakes, which do."""
    first: dict[tuple[str | None, ...], SpanMistake] = {}
    counts, by_kind = Counter[tuple[str | None, ...]](), Counter[tuple[str | None, ...]]()
    for row in rows:
        for one in _mistakes(row):
            key = one.kind, one.label, one.predicted, one.text, one.predicted_text
            first.setdefault(key, one)
            counts[key] += 1
            by_kind[key[:3]] += 1
    confusions = [
        SpanConfusion.model_validate(
            {"kind": kind, "label": label, "predicted": predicted, "count": count}
        )
        for (kind, label, predicted), count in by_kind.most_common(MOST_MISTAKES)
    ]
    commonest = counts.most_common(MOST_MISTAKES)
    return (
        SpanFigures(metrics=metrics(rows), by_label=by_label(rows), confusions=confusions),
        [first[key].model_copy(update={"count": count}) for key, count in commonest],
    )


def _mistakes(row: Answered) -> Iterator[SpanMistake]:
    """One for each true span that was not found, and for each predicted one that overlaps none."""
    example, predicted = row

    def quote(span: Span | None) -> str | None:
        return example.text[span.start : span.end][:QUOTED_CHARACTERS] if span else None

    def mistake(kind: MistakeKind, true: Span | None, given: Span | None) -> SpanMistake:
        return SpanMistake(
            kind=kind,
            label=true.label if true else None,
            predicted=given.label if given else None,
            count=1,
            text=quote(true),
            predicted_text=quote(given),
            row=example.row,
        )

    for true in example.spans:
        if (given := _overlapping(true, predicted)) is None:
            yield mistake("missed", true, None)
        elif given != true:
            yield mistake("wrong_label" if given[:2] == true[:2] else "wrong_boundary", true, given)
    for given in predicted:
        if _overlapping(given, example.spans) is None:
            yield mistake("spurious", None, given)


def _overlapping(span: Span, others: tuple[Span, ...]) -> Span | None:
    at = bisect_right(others, span.start, key=lambda other: other.end)
    return others[at] if at < len(others) and others[at].start < span.end else None
