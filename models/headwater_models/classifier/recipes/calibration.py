"""Calibrates a trained candidate, chooses its thresholds and scores its held-out rows."""

from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np
from torch import Tensor

from headwater_models.classifier.data.examples import Examples
from headwater_models.classifier.description import BaseVersion, Description
from headwater_models.classifier.evaluation.metrics import Outcome, beats_chance
from headwater_models.classifier.evaluation.thresholds import abstention_threshold, label_threshold
from headwater_models.classifier.inference.encoder import MODULES
from headwater_models.classifier.inference.head import Head
from headwater_models.classifier.objective import predictions, temperature
from headwater_models.classifier.recipes.problem import Candidate, Problem
from headwater_models.classifier.report import HeldOut, Suspect
from headwater_models.notices import Notice

# In standard deviations of a numeric label. At this distance from 0, fp32 resolves only 1% of one.
_FARTHEST_CENTER = 1e5
SUSPECTS = 50
QUOTED_CHARACTERS = 1000
NO_SIGNAL = "no_better_than_chance"
UNREACHED = "precision_not_reached"


@dataclass(frozen=True)
class Calibrated:
    problem: Problem
    candidate: Candidate
    description: Description
    head: Head
    temperature: float
    dev: Outcome
    test: Outcome | None
    notices: list[Notice]

    @property
    def dev_examples(self) -> Examples:
        return self.problem.examples.take(self.candidate.held_out.rows)

    @property
    def dev_kind(self) -> HeldOut:
        return "cross_validation" if self.problem.split.folds else "dev"

    def write(self, folder: Path) -> None:
        self.candidate.write_body(folder)
        self.head.write(folder, MODULES if self.description.body == "transformer" else ())
        self.description.write(folder)

    def fold_scores(self) -> list[float | None]:
        if not self.problem.split.folds:
            return []
        ends = np.cumsum([len(fold) for fold in self.candidate.held_out.folds])
        parts = np.split(np.arange(ends[-1]), ends[:-1])
        return [self.dev.take(part.tolist()).headline for part in parts]

    def suspects(self) -> list[Suspect]:
        """The wrong answers with the highest loss."""
        found = _suspects(self.dev, self.dev_examples, self.dev_kind)
        if self.test:
            examples = self.problem.examples.take(self.problem.split.test)
            found += _suspects(self.test, examples, "test")
        return sorted(found, key=lambda suspect: -suspect.loss)[:SUSPECTS]


def calibrate(
    problem: Problem, candidate: Candidate, base: BaseVersion | None, least_threshold: float = 0.0
) -> Calibrated:
    """The temperature and the thresholds are chosen on dev. The test rows are only scored.

    A model that abstains does so below `least_threshold` at least.
    """
    goal, held_out = problem.goal, candidate.held_out
    divisor = temperature(goal.task, held_out.outputs, goal.targets[held_out.rows])
    scale = goal.spread / divisor

    def outcome(description: Description, outputs: Tensor, rows: list[int]) -> Outcome:
        scores = predictions(goal.task, outputs.double() * scale + goal.center).numpy()
        return Outcome.of(description, scores, problem.examples.take(rows))

    dev = outcome(candidate.description, held_out.outputs, held_out.rows)
    decided: dict[str, object] = {"encoder": base if candidate.method == "head" else None}
    notices = []
    if goal.task == "multi_label":
        decided["label_threshold"] = label_threshold(dev)
    if wanted := problem.options.abstain_precision:
        threshold, reached = abstention_threshold(dev, wanted)
        decided["abstain_below"] = threshold = max(
            threshold, least_threshold, 0 if reached else wanted
        )
        if not reached:
            message = (
                f"No threshold shows a precision of {wanted:g} on {len(held_out.rows):,} held-out "
                f"rows, so the model answers only from a probability of {threshold:.3g}. To have "
                "it answer more, add rows or lower `abstain_precision`."
            )
            notices.append(Notice(UNREACHED, message))
    if not beats_chance(dev):
        message = (
            "On held-out rows the model is not clearly better than guessing. Check the labels, "
            "or add rows."
        )
        notices.append(Notice(NO_SIGNAL, message))
    offset = goal.center if abs(goal.center) > _FARTHEST_CENTER * goal.spread else 0.0
    if offset:
        message = (
            "The labels are too far from 0 for fp32, so the head predicts their difference from "
            "their mean. Headwater adds the mean back; a download has it as `offset`."
        )
        notices.append(Notice("coarse_values", message))
    description = candidate.description.model_copy(update=decided | {"offset": offset})
    test = problem.split.test
    return Calibrated(
        problem,
        candidate,
        description,
        candidate.head.rescaled(scale, goal.center - offset),
        divisor,
        replace(dev, description=description),
        outcome(description, candidate.test_outputs, test) if test else None,
        notices,
    )


def _suspects(outcome: Outcome, examples: Examples, split: HeldOut) -> list[Suspect]:
    numeric, losses, chosen = examples.task == "numeric", outcome.losses, outcome.verdicts.chosen
    wrong = np.arange(len(losses)) if numeric else np.flatnonzero(~outcome.right)
    suspects = []
    for at in wrong[np.argsort(-losses[wrong])][:SUSPECTS]:
        (text, pair), truth = examples.texts[at], examples.truths[at]
        labels = list(compress(outcome.labels, chosen[at]))
        suspects.append(
            Suspect(
                row=examples.rows[at],
                split=split,
                text=text[:QUOTED_CHARACTERS],
                text_pair=pair and pair[:QUOTED_CHARACTERS],
                given=list(truth) if isinstance(truth, tuple) else truth,
                predicted=outcome.scores[at, 0] if numeric else labels,
                loss=losses[at],
            )
        )
    return suspects
