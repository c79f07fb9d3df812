"""Scores equal seqeval's, and versions are split and compared fairly."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics import classification_report
from seqeval.metrics.sequence_labeling import get_entities

from headwater_models.errors import InputError
from headwater_models.tagger.comparison import compare
from headwater_models.tagger.options import TaggerOptions
from headwater_models.tagger.scores import Answered, figures
from headwater_models.tagger.spans import Span, TaggedText
from headwater_models.tagger.splits import SeenKeys, dev_positions

TAG = st.sampled_from(["O", "O", "B-A", "I-A", "B-B", "I-B", "B-C"])


def spans_of(tags):
    return tuple(Span(first, last + 1, label) for label, first, last in get_entities(list(tags)))


@given(st.lists(st.lists(st.tuples(TAG, TAG), min_size=1), min_size=1))
def test_scores_equal_seqevals(sentences):
    sentences = [[("B-A", "O")], *sentences]
    true, given = ([[pair[side] for pair in one] for one in sentences] for side in (0, 1))
    rows = [
        Answered(TaggedText("x" * len(tags), spans_of(tags)), spans_of(guess))
        for tags, guess in zip(true, given, strict=True)
    ]
    found, _ = figures(rows)
    expected = classification_report(true, given, output_dict=True, zero_division=0)
    assert found.metrics.macro_f1 == pytest.approx(expected.pop("macro avg")["f1-score"])
    assert found.metrics.weighted_f1 == pytest.approx(expected.pop("weighted avg")["f1-score"])
    ours = {one.label: one for one in found.by_label} | {"micro avg": found.metrics}
    assert {
        name: [one.precision, one.recall, one.f1, one.support] for name, one in ours.items()
    } == {name: pytest.approx(list(scores.values())) for name, scores in expected.items()}


def test_mistakes_are_sorted_into_kinds_and_only_they_quote_texts():
    text = "Ann met Bob Lee in Rome today"
    true = Span(0, 3, "PER"), Span(8, 15, "PER"), Span(19, 23, "LOC")
    first = Span(8, 11, "PER"), Span(19, 23, "PER"), Span(24, 29, "LOC")
    rows = [
        Answered(TaggedText(text, true, 4), first),
        Answered(TaggedText(text, true, 9), true[1:]),
    ]
    found, mistakes = figures(rows)
    assert [(m.kind, m.text, m.predicted_text, m.count, m.row) for m in mistakes] == [
        ("missed", "Ann", None, 2, 4),
        ("wrong_boundary", "Bob Lee", "Bob", 1, 4),
        ("wrong_label", "Rome", "Rome", 1, 4),
        ("spurious", None, "today", 1, 4),
    ]
    assert "Ann" not in json.dumps(found.model_dump())


def examples(numbers, label="A"):
    return [TaggedText(f"n{number}", (Span(0, 1, label),)) for number in numbers]


def keys(rows, positions):
    return frozenset(rows[at].key for at in positions)


def test_a_split_keeps_copies_together_and_each_label_in_training():
    rows = [*examples(range(100)), *examples([500], "rare")]
    rows += [TaggedText(f"{row.text.upper()}!", row.spans) for row in rows]
    held = dev_positions(rows, TaggerOptions(), SeenKeys(), SeenKeys())
    assert len(held) == 40
    assert {(at + 101) % 202 for at in held} == held
    assert 100 not in held


def test_a_retraining_holds_out_the_same_rows_and_some_new_ones():
    rows = examples(range(300))
    first = dev_positions(rows[:200], TaggerOptions(), SeenKeys(), SeenKeys())
    live = SeenKeys(trained=keys(rows, set(range(200)) - first), held=keys(rows, first))
    second = dev_positions(rows, TaggerOptions(seed=1), live, SeenKeys())
    assert {at for at in second if at < 200} == first
    assert len(second - first) == 20
    with pytest.raises(InputError, match="new to the base"):
        dev_positions(rows, TaggerOptions(), SeenKeys(), SeenKeys(trained=keys(rows, range(300))))


def answered(**right):
    """For each label, (rows that are right, rows)."""
    return [
        Answered(row, row.spans if at < found else ())
        for label, (found, rows) in right.items()
        for at, row in enumerate(examples(range(rows), label))
    ]


@pytest.mark.parametrize(
    ("new", "live", "earlier", "reason"),
    [
        ({"A": (9, 10)}, {"A": (9, 10)}, 0, "no worse"),
        ({"A": (8, 10)}, {"A": (9, 10)}, 0, "does worse"),
        ({"A": (9, 9)}, {"A": (1, 9)}, 0, "too few"),
        ({"A": (90, 90), "B": (2, 10)}, {"A": (50, 90), "B": (9, 10)}, 0, "label `B`"),
        ({"A": (90, 90), "B": (15, 20)}, {"A": (50, 90), "B": (20, 20)}, 20, "earlier rows"),
    ],
)
def test_a_version_that_loses_something_stays_back(new, live, earlier, reason):
    result = compare(answered(**new), answered(**live), earlier)
    assert reason in result.reason
    assert result.no_worse == (reason == "no worse")
