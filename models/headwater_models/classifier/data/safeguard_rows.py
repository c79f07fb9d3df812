"""How many held-out rows it takes to choose the thresholds of `off_topic_rate` and `target`."""

import math
from dataclasses import dataclass

from headwater_models.classifier.data.examples import Examples, labels_of
from headwater_models.classifier.options import Options, Target
from headwater_models.errors import InputError

RISK = 0.05  # the chance that a target which the held-out rows meet fails on new rows
# With only the rows that it needs, a threshold rests on the one most extreme row.
AMPLE = {"target": 3, "off_topic_rate": 10}


@dataclass(frozen=True)
class Need:
    option: str
    goal: str
    which: str
    needed: int
    found: int

    @property
    def ample(self) -> int:
        return AMPLE[self.option] * self.needed

    def refusal(self, advice: str) -> InputError:
        return InputError(
            f"Choosing a threshold for {self.goal} needs at least {self.needed:,} held-out "
            f"{self.which}, and there are {self.found:,}. {advice}",
            code="too_few_rows",
            param=self.option,
        )


def needs(options: Options, held_out: Examples, unlabelled: int = 0) -> list[Need]:
    """One for each of the two options that is set. Copies of a text count once."""
    if not (options.target or options.off_topic_rate):
        return []
    truths = [truth for _, truth in set(zip(held_out.keys, held_out.truths, strict=True))]
    found = []
    if rate := options.off_topic_rate:
        goal, texts = f"an `off_topic_rate` of {rate:g}", max(len(truths), unlabelled)
        found.append(Need("off_topic_rate", goal, "texts", rows_for_rate(rate), texts))
    if target := options.target:
        positives = sum(target.label in labels_of(truth) for truth in truths)
        of_others = target.measure == "false_positive_rate"
        found.append(
            Need(
                "target",
                f"a `{target.measure}` of {target.value:g}",
                f"texts {'without' if of_others else 'with'} the label `{target.label}`",
                rows_for_target(target),
                len(truths) - positives if of_others else positives,
            )
        )
    return found


def is_ample(options: Options, rows: Examples, held_out_share: float = 1.0) -> bool:
    return all(need.found * held_out_share >= need.ample for need in needs(options, rows))


def rows_for_rate(rate: float) -> int:
    """A new text scores below all of n others with probability 1 / (n + 1)."""
    return math.ceil(1 / rate - 1 - 1e-9)


def rows_for_target(target: Target) -> int:
    """The fewest rows that show the target is met, if none of them is an error."""
    success = 1 - target.value if target.measure == "false_positive_rate" else target.value
    return math.ceil(math.log(RISK) / math.log(success))
