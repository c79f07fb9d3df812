"""Whether a new version is at least as good as the live one."""

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from headwater_models.classifier.data.class_sizes import NO_LABEL, class_sizes, short_classes
from headwater_models.classifier.data.examples import Matrix
from headwater_models.classifier.evaluation.metrics import Outcome
from headwater_models.classifier.promotion.shared_rows import Paired, SharedRows

# Falls that keep a version back whatever its overall score, if chance does not explain them.
CLASS_F1_FALL = 0.2
DROPPED_ROWS_FALL = 0.05
ANSWERED_FALL = 0.1
SQUARED_ERROR_RISE = 0.2
SAME_SCORES = 1e-4
CLEARLY_WORSE = 2.0  # standard errors


@dataclass(frozen=True)
class Comparison:
    no_worse: bool
    reason: str
    rows: int = 0
    metric: str | None = None
    new_score: float | None = None
    live_score: float | None = None


def compare(rows: SharedRows, sizes: Counter[str], *, same_abstention: bool) -> Comparison:
    """`sizes` are the classes of the new data. A tie on enough rows goes to the new version.

    If the rows that neither version trained on are too few, the new one must lead clearly on them,
    or be no worse even on the rows that the live one trained on.
    """
    reason = "There is no row that neither version trained on."
    result = Comparison(False, reason)
    if unseen := rows.unseen():
        result = _scored(unseen, "that neither trained on", same_abstention)
        short = short_classes(class_sizes(unseen.examples), sizes)
        lead = _z(_errors(unseen.live) - _errors(unseen.new))
        certain = (lead > 2 or _same_scores(unseen)) if result.no_worse else lead < -2
        if certain or not short:
            return result
        classes = ", ".join(f"`{label}`" for label in short[:5] if label != NO_LABEL)
        reason = (
            f"The {result.rows:,} rows that neither version trained on "
            f"{f'hold too few of {classes}' if classes else 'are too few'} to compare them."
        )
    wider = rows.favouring_live()
    if wider and not short_classes(class_sizes(wider.examples), sizes):
        which = "that it did not train on, though the live version trained on some"
        if (second := _scored(wider, which, same_abstention)).no_worse:
            return result if result.no_worse else second
    advice = "Train with `folds`, or with a `dev_dataset` of new rows."
    return replace(result, no_worse=False, reason=f"{reason} {advice}")


def compare_leniently(rows: SharedRows, *, same_abstention: bool) -> Comparison | None:
    """For a version that is expected to be better: it must only not be clearly worse.

    That holds for the live version's own rows too, since wrong new labels would favour the version
    that learnt them. None if no row is new to both.
    """
    if not (unseen := rows.unseen()):
        return None
    result = _scored(unseen, "that neither trained on", same_abstention)
    rises = _errors(unseen.new) - _errors(unseen.live)
    reason = _hidden_loss(unseen, same_abstention)
    if not result.no_worse and _z(rises) > CLEARLY_WORSE:
        return result
    if unseen.earlier and _z(rises[unseen.earlier]) > CLEARLY_WORSE:
        reason = reason or (
            f"It does clearly worse on the {len(unseen.earlier):,} rows that the live version "
            "was measured on. Check the new labels."
        )
    if reason or result.no_worse:
        return replace(result, no_worse=not reason, reason=reason or result.reason)
    reason = f"On {result.rows:,} rows that neither trained on, it is lower by no more than chance."
    return replace(result, no_worse=True, reason=reason)


def _scored(paired: Paired, which: str, same_abstention: bool) -> Comparison:
    numeric, rows = paired.examples.task == "numeric", len(paired.examples)
    no_worse = not _is_worse(paired.new, paired.live)
    how = "no worse" if no_worse else "worse"
    reason = f"It does {how} than the live version on {rows:,} rows {which}."
    if no_worse and (loss := _hidden_loss(paired, same_abstention)):
        no_worse, reason = False, loss
    metric = "rmse" if numeric else "macro_f1"
    return Comparison(no_worse, reason, rows, metric, _score(paired.new), _score(paired.live))


def _hidden_loss(paired: Paired, same_abstention: bool) -> str | None:
    """A clear loss that gains elsewhere make up for in the overall score."""
    new, live = paired.new, paired.live
    if label := _weakened_class(new, live):
        return f"It finds clearly fewer rows of `{label}` than the live version does."
    if paired.dropped:
        before, after = live.take(paired.dropped), new.take(paired.dropped)
        numeric = paired.examples.task == "numeric"
        least = SQUARED_ERROR_RISE * _errors(before).mean() if numeric else DROPPED_ROWS_FALL
        fell = _clearly_rose(_errors(after) - _errors(before), least)
        if _is_worse(after, before) and (fell or _weakened_class(after, before)):
            return (
                f"It does clearly worse on {len(paired.dropped):,} held-out rows of the live "
                "version that its own data lack. Add the earlier rows to its data."
            )
    if same_abstention:
        served_new, served_live = (one.right & one.verdicts.answered for one in (new, live))
        if _clearly_rose(served_live.astype(float) - served_new, ANSWERED_FALL):
            return "It abstains on clearly more rows than the live version does."
    return None


def _score(outcome: Outcome) -> float:
    """RMSE, or macro-F1 over the labels that the rows have."""
    if outcome.description.task == "numeric":
        return math.sqrt(outcome.losses.mean())
    f1 = _f1_by_label(outcome)
    return math.fsum(f1.values()) / len(f1) if f1 else float(outcome.right.mean())


def _is_worse(new: Outcome, live: Outcome) -> bool:
    if new.description.task == "numeric":
        return _score(new) > _score(live) * (1 + SAME_SCORES)
    return _score(new) < _score(live)


def _f1_by_label(outcome: Outcome) -> dict[str, float]:
    rows = zip(outcome.labels, outcome.class_table, strict=True)
    return {label: float(f1) for label, (_, _, f1, support) in rows if support}


def _weakened_class(new: Outcome, live: Outcome) -> str | None:
    if new.description.task == "numeric":
        return None
    new_f1 = _f1_by_label(new)
    for label, f1 in _f1_by_label(live).items():
        fell = f1 - new_f1[label] >= CLASS_F1_FALL
        # More than the usual two standard errors, since there may be many classes.
        if fell and _z(_found(live, label) - _found(new, label)) > 2.5:
            return label
    return None


def _found(outcome: Outcome, label: str) -> Matrix:
    """1 for each row that has the label and is given it, and 0 for the others."""
    at = outcome.labels.index(label)
    return np.asarray(outcome.verdicts.chosen[:, at] * outcome.targets[:, at], dtype=np.float64)


def _errors(outcome: Outcome) -> Matrix:
    """Each row's squared error, or 1 - F1 of its labels: 0 or 1 for a single label."""
    if outcome.description.task == "numeric":
        return outcome.losses
    chosen, targets = outcome.verdicts.chosen, outcome.targets
    return np.asarray((chosen != targets).sum(1) / (chosen.sum(1) + targets.sum(1)).clip(1))


def _z(differences: Matrix) -> float:
    """The paired differences' sum in standard errors. For ones and zeros, McNemar's statistic."""
    return float(differences.sum() / (np.linalg.norm(differences) or 1))


def _clearly_rose(differences: Matrix, least: float) -> bool:
    return bool(differences.mean() >= least) and _z(differences) > 2


def _same_scores(paired: Paired) -> bool:
    new, live = paired.new, paired.live
    return new.labels == live.labels and np.allclose(new.scores, live.scores, atol=SAME_SCORES)
