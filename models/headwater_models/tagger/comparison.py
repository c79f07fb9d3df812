"""Whether a new tagger is at least as good as the live one, on the same unseen rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from headwater_models.tagger.scores import Answered, by_label, metrics

LEAST_SPANS = 10
# Falls in F1 that keep a version back, whatever it gains elsewhere.
LABEL_FALL = 0.2
EARLIER_ROWS_FALL = 0.05


@dataclass(frozen=True)
class Comparison:
    no_worse: bool
    reason: str
    rows: int
    new_score: float
    live_score: float
    metric: str = "f1"


def compare(new: Sequence[Answered], live: Sequence[Answered], earlier: int) -> Comparison:
    """The last `earlier` rows are those that the live version held out and the new data lack."""
    ours, theirs = metrics(new), metrics(live)
    rows = f"{ours.rows:,} rows that neither version trained on"
    objection = None
    if ours.support < LEAST_SPANS:
        objection = (
            f"The {rows} hold {ours.support} spans, which is too few to compare them. Train with "
            "a `dev_dataset` of new rows."
        )
    elif ours.f1 < theirs.f1:
        objection = f"It does worse than the live version on {rows}."
    elif label := _weakened_label(new, live):
        objection = f"It does clearly worse than the live version on the label `{label}`."
    elif earlier and _forgets(new[-earlier:], live[-earlier:]):
        objection = (
            f"It does clearly worse on {earlier:,} held-out rows of the live version that its own "
            "data lack. Add the earlier rows to its data."
        )
    reason = objection or f"It does no worse than the live version on {rows}."
    return Comparison(not objection, reason, ours.rows, ours.f1, theirs.f1)


def _weakened_label(new: Sequence[Answered], live: Sequence[Answered]) -> str | None:
    ours = {one.label: one.f1 for one in by_label(new)}
    judged = (one for one in by_label(live) if one.support >= LEAST_SPANS)
    return next((one.label for one in judged if one.f1 - ours[one.label] >= LABEL_FALL), None)


def _forgets(new: Sequence[Answered], live: Sequence[Answered]) -> bool:
    ours, theirs = metrics(new), metrics(live)
    return ours.support >= LEAST_SPANS and theirs.f1 - ours.f1 >= EARLIER_ROWS_FALL
