"""Calibrates a trained candidate, chooses its thresholds and scores its held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np
from torch import Tensor

from headwater_models.classifier.data.examples import Examples, Matrix
from headwater_models.classifier.data.safeguard_rows import needs
from headwater_models.classifier.data.word_features import Floats
from headwater_models.classifier.description import BaseVersion, Description, Thresholds
from headwater_models.classifier.evaluation.metrics import Outcome, beats_chance
from headwater_models.classifier.evaluation.thresholds import abstention_threshold, label_threshold
from headwater_models.classifier.inference.encoder import MODULES
from headwater_models.classifier.inference.fast_stage import FastStage
from headwater_models.classifier.inference.head import Head
from headwater_models.classifier.inference.reference import Reference
from headwater_models.classifier.objective import predictions, temperature
from headwater_models.classifier.recipes import safeguards
from headwater_models.classifier.recipes.fast import Cascade, cascades
from headwater_models.classifier.recipes.neighbors import Neighbors, find_neighbors
from headwater_models.classifier.recipes.problem import Candidate, Problem
from headwater_models.classifier.report import (
    FastReport,
    HeldOut,
    OffTopicReport,
    Suspect,
    TargetReport,
)
from headwater_models.notices import Notice

# In standard deviations of a numeric label. At this distance from 0, fp32 resolves only 1% of one.
_FARTHEST_CENTER = 1e5
SUSPECTS = 50
_ROWS_TO_DOUBT = 100  # of a model with named labels, whose first rows are picked for being hard
QUOTED_CHARACTERS = 1000
NO_SIGNAL = "no_better_than_chance"
UNREACHED = "precision_not_reached"
_NO_SIGNAL_NOTICE = Notice(
    NO_SIGNAL,
    "On held-out rows the model is not clearly better than guessing. Check the labels, or add "
    "rows.",
)
_NO_STAGE_NOTICE = Notice(
    "no_fast_stage",
    "This version has no fast stage: its held-out rows do not show that one could answer 5% of the "
    "texts while losing at most 0.3 points and keeping the other options. More labelled rows help.",
)
_OFFSET_NOTICE = Notice(
    "coarse_values",
    "The labels are too far from 0 for fp32, so the head predicts their difference from their "
    "mean. Headwater adds the mean back; a download has it as `offset`.",
)


@dataclass(frozen=True)
class Calibrated:
    problem: Problem
    candidate: Candidate
    description: Description
    head: Head
    temperature: float
    dev: Outcome | None
    """None if no row was held out."""
    test: Outcome | None
    notices: list[Notice]
    reference: Reference | None = None
    off_topic: OffTopicReport | None = None
    target: TargetReport | None = None
    stage: FastStage | None = None
    fast: FastReport | None = None

    @property
    def missed(self) -> set[str]:
        """The options whose figure the held-out rows do not show."""
        missed = {
            "target": self.target and not self.target.met,
            "abstain_precision": any(notice.code == UNREACHED for notice in self.notices),
        }
        return {option for option in missed if missed[option]}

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
        if self.reference:
            self.reference.write(folder)
        if self.stage:
            self.stage.write(folder)

    def fold_scores(self) -> list[float | None]:
        if not (self.dev and self.problem.split.folds):
            return []
        ends = np.cumsum([len(fold) for fold in self.candidate.held_out.folds])
        parts = np.split(np.arange(ends[-1]), ends[:-1])
        return [self.dev.take(part.tolist()).headline for part in parts]

    def suspects(self) -> list[Suspect]:
        """The wrong answers with the highest loss."""
        found = _suspects(self.dev, self.dev_examples, self.dev_kind) if self.dev else []
        if self.test:
            examples = self.problem.examples.take(self.problem.split.test)
            found += _suspects(self.test, examples, "test")
        return sorted(found, key=lambda suspect: -suspect.loss)[:SUSPECTS]


def calibrate(
    problem: Problem,
    candidate: Candidate,
    base: BaseVersion | None,
    least_threshold: float = 0.0,
    heartbeat: Callable[[], None] = lambda: None,
) -> Calibrated:
    """The temperature and the thresholds are chosen on dev. The test rows are only scored.

    A model that abstains does so below `least_threshold` at least.
    """
    goal, options, held_out = problem.goal, problem.options, candidate.held_out
    rows, test_rows = held_out.rows, problem.split.test
    divisor = candidate.temperature or (
        temperature(goal.task, held_out.outputs, goal.targets[rows]) if rows else 1.0
    )
    scale = goal.spread / divisor

    def scores_of(outputs: Tensor) -> Matrix:
        return predictions(goal.task, outputs.double() * scale + goal.center).numpy()

    neighbors = find_neighbors(problem, candidate, scores_of)
    examples = problem.examples.take(rows)
    for need in needs(options, examples, len(neighbors.typical) if neighbors else 0):
        if need.found < need.needed:
            raise need.refusal(f"Add rows, or set `{need.option}` to null.")
    offset = goal.center if abs(goal.center) > _FARTHEST_CENTER * goal.spread else 0.0
    fields = {"encoder": base if candidate.method == "head" else None, "offset": offset}
    description = candidate.description.model_copy(update=fields)
    dev = test = None
    if rows:
        similarity = neighbors.held_out if neighbors else None
        dev = Outcome.of(description, scores_of(held_out.outputs), examples, similarity)
    if test_rows:
        similarity = neighbors.test if neighbors else None
        scores = scores_of(candidate.test_outputs)
        test = Outcome.of(description, scores, problem.examples.take(test_rows), similarity)
    head = candidate.head.rescaled(scale, goal.center - offset)
    reference = neighbors.reference if neighbors else None
    notices = [_OFFSET_NOTICE] if offset else []
    undecided = Calibrated(
        problem, candidate, description, head, divisor, dev, test, notices, reference
    )
    alone = _with_thresholds(undecided, neighbors, least_threshold)
    if not options.fast:
        return alone

    for cascade in cascades(problem, held_out, dev.scores, heartbeat) if dev else ():
        assert neighbors is not None
        passed = replace(neighbors, typical_scores=cascade.passed(neighbors.typical_scores))
        both = _with_thresholds(_with_stage(undecided, alone, cascade), passed, least_threshold)
        if both.missed <= alone.missed:
            return both
    return replace(alone, notices=[*alone.notices, _NO_STAGE_NOTICE])


def _with_thresholds(
    calibrated: Calibrated, neighbors: Neighbors | None, least_threshold: float
) -> Calibrated:
    """Each threshold is chosen with those before it in force."""
    problem, candidate, dev = calibrated.problem, calibrated.candidate, calibrated.dev
    options, rows = problem.options, candidate.held_out.rows
    decided: dict[str, object] = {}
    off_topic, target, notices = None, None, []
    if problem.goal.task == "multi_label":
        fitted = label_threshold(dev) if dev else 0.5
        decided["label_threshold"] = candidate.label_threshold or fitted
    if rate := options.off_topic_rate:
        assert neighbors is not None
        decided["off_topic"], off_topic = safeguards.choose_off_topic(problem, rate, neighbors)
    if options.target and dev:
        so_far = dev.under(**decided)
        decided["target"], target = safeguards.choose_target(problem, options.target, so_far, rows)
        notices.append(safeguards.target_notice(target))
    if wanted := options.abstain_precision:
        found = abstention_threshold(dev.under(**decided), wanted) if dev else (0.0, False)
        threshold, reached = found
        threshold = max(threshold, least_threshold, 0 if reached else wanted)
        decided["abstain_below"] = threshold
        notices += [] if reached else [_unreached(wanted, len(rows), threshold)]
    doubtful = len(rows) >= _ROWS_TO_DOUBT or not problem.labels
    if dev and doubtful and not beats_chance(dev):
        notices.append(_NO_SIGNAL_NOTICE)
    return replace(
        calibrated,
        description=calibrated.description.model_copy(update=decided),
        dev=dev and dev.under(**decided),
        test=calibrated.test and calibrated.test.under(**decided),
        notices=notices + calibrated.notices,
        off_topic=off_topic,
        target=target,
    )


def _with_stage(undecided: Calibrated, alone: Calibrated, cascade: Cascade) -> Calibrated:
    """`alone` is the same model with the thresholds that it has without a stage."""
    thresholds = Thresholds.model_validate(alone.description)
    rule = cascade.rule.model_copy(update={"encoder_alone": thresholds})
    description = undecided.description.model_copy(update={"fast": rule})

    def served(outcome: Outcome, stage_scores: Floats) -> Outcome:
        assert outcome.similarity is not None
        scores, known = outcome.scores.copy(), len(description.labels)
        scores[:, :known], fast = cascade.combine(stage_scores, scores[:, :known])
        similarity = np.where(fast, np.inf, outcome.similarity)
        return Outcome(description, outcome.labels, scores, outcome.targets, similarity, fast)

    assert undecided.dev is not None
    dev = served(undecided.dev, cascade.held_out)
    test = undecided.test and served(undecided.test, cascade.test)
    ours, theirs = test or dev, undecided.test or undecided.dev
    assert ours.fast is not None
    report = FastReport(
        share=ours.fast.mean(),
        accuracy=ours.right.mean(),
        encoder_accuracy=theirs.right.mean(),
        loss=theirs.right.mean() - ours.right.mean(),
        expected_loss=cascade.expected_loss,
        rows=len(ours.scores),
    )
    return replace(
        undecided, description=description, dev=dev, test=test, stage=cascade.stage, fast=report
    )


def _unreached(wanted: float, rows: int, threshold: float) -> Notice:
    message = (
        f"No threshold shows a precision of {wanted:g} on {rows:,} held-out rows, so the model "
        f"answers only from a probability of {threshold:.3g}. To have it answer more, add rows or "
        "lower `abstain_precision`."
    )
    return Notice(UNREACHED, message)


def _suspects(outcome: Outcome, examples: Examples, split: HeldOut) -> list[Suspect]:
    outcome = outcome.under(target=None)
    numeric, losses, chosen = examples.task == "numeric", outcome.losses, outcome.verdicts.chosen
    wrong = np.arange(len(losses)) if numeric else np.flatnonzero(~outcome.right)
    wrong = wrong[np.array(examples.rows)[wrong] > 0]  # the others are not rows of the data set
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
