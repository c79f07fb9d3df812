"""What a new version loses under its safeguards, which the overall scores leave out."""

import math
from collections.abc import Callable

from headwater_models.classifier.evaluation.rates import rate
from headwater_models.classifier.inference.predictor import Predictor
from headwater_models.classifier.inference.verdicts import Verdicts
from headwater_models.classifier.options import Target
from headwater_models.classifier.promotion.shared_rows import Paired
from headwater_models.classifier.report import Rate

# Changes smaller than this do not keep a version back, even if chance cannot explain them.
NOTABLE = 0.05


def off_topic_loss(
    paired: Paired, new: Predictor, allowed: float, report: Callable[[float], None]
) -> str | None:
    """The rate holds for the new data by construction, but not for rows that those data lack."""
    if not paired.dropped:
        return None
    found = new.outputs(paired.examples.take(paired.dropped).texts, report)
    away = rate(Verdicts.of(new.description, found.scores, found.similarity).off_topic)
    if away.interval and away.interval[0] > allowed + NOTABLE:
        return (
            f"It turns away {away.value:.0%} of {away.rows:,} held-out rows of the live version "
            "that its own data lack. Add the earlier rows to its data."
        )
    return None


def target_loss(paired: Paired, new: Predictor, live: Predictor, target: Target) -> str | None:
    """For two versions with the same target, each under its own threshold."""
    ours = paired.new.under(target=new.description.target)
    theirs = paired.live.under(target=live.description.target)
    label, after, before = target.label, ours.rates(target.label), theirs.rates(target.label)
    if _clearly_misses(getattr(before, target.measure), target):
        return None  # the live version's other figures are bought by missing the target
    if _clearly_misses(getattr(after, target.measure), target):
        return "It misses the `target` on rows on which the live version keeps it."

    true = ours.has(label)
    cost, rows = ("precision", ~true) if target.recall else ("recall", true)
    wrong, wrong_before = (one.given(label)[rows] != true[rows] for one in (ours, theirs))
    lost, gained = (wrong & ~wrong_before).sum(), (wrong_before & ~wrong).sum()
    now, then = (getattr(rates, cost).value or 0 for rates in (after, before))
    if then - now >= NOTABLE and lost - gained > 2 * math.sqrt(lost + gained):  # McNemar's test
        return (
            f"Under the `target`, its {cost} for `{label}` is {now:.3g}, and the live version's "
            f"{then:.3g}."
        )
    return None


def _clearly_misses(found: Rate, target: Target) -> bool:
    lower, upper = found.interval or (0, 1)
    return lower > target.value if target.false_positive_rate else upper < target.value
