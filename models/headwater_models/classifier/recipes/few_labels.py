"""A linear head for named classes, from any number of labels: none, a few or many.

Its weights are drawn towards the class vectors rather than towards zero, so it starts as good as
the names are, and a class without an example still works.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from headwater_models.classifier.inference.encoder import Encoder
from headwater_models.classifier.objective import Goal, calibrated_losses, lead, temperature
from headwater_models.classifier.recipes.class_vectors import Anchors, ClassVectors, class_text
from headwater_models.classifier.recipes.frozen import head_candidate
from headwater_models.classifier.recipes.linear import LinearFit, choose_penalty
from headwater_models.classifier.recipes.neighbors import typical_rows
from headwater_models.classifier.recipes.problem import Candidate, Problem
from headwater_models.classifier.recipes.trainable_head import TrainableHead
from headwater_models.classifier.report import PenaltyPoint
from headwater_models.supervision import Supervisor

PENALTIES = (1.0, 0.3, 0.1, 0.03, 0.01)
USUAL_PENALTY = 0.3  # while no row can be held out
# Among few classes, a few examples pull a class's vector towards their own topics.
MANY_CLASSES = 10
TEMPERATURE_ROWS = 20  # held-out rows at which a fitted temperature counts as much as the usual 1
ORDINARY_TO_CALIBRATE = 100
LEAST_GUESSED, MOST_GUESSED = 3, 50
_NEVER = -30.0  # a logit


def name_vectors(
    encoder: Encoder, labels: Sequence[str], descriptions: Mapping[str, str | None]
) -> Tensor:
    """(labels, width), of length 1."""
    if not labels:
        return torch.empty(0, encoder.width)
    texts = [(class_text(label, descriptions.get(label)), None) for label in labels]
    return functional.normalize(encoder.vectors(encoder.windows(texts)))


def fit_named_head(
    problem: Problem,
    encoder: Encoder,
    names: Tensor,
    vectors: Tensor,
    unlabelled: Tensor,
    supervisor: Supervisor,
) -> tuple[Candidate, list[dict[str, Tensor]]]:
    """As `fit_head`. All vectors have length 1, and `names` has one for each of the labels."""
    split, goal = problem.split, problem.goal
    texts = torch.cat([unlabelled, vectors[split.train]])
    fitter = _Fitter(ClassVectors(goal.task, names, unlabelled, texts), vectors, goal)
    anchors: Anchors = "both" if len(names) >= MANY_CLASSES else "names"
    heads: list[dict[str, Tensor]] = []
    penalty, path = USUAL_PENALTY, list[PenaltyPoint]()
    held_out = [rows for _, rows in split.rounds]
    if split.train and any(held_out):
        anchors, fits = _choose_anchors(fitter, problem, anchors, lambda: supervisor.report(0))
        penalty, heads, path = choose_penalty(
            fits, held_out, vectors, goal, supervisor.report, PENALTIES
        )
    if not split.train:
        heads.append(fitter.prior([], anchors).state_dict())
    elif split.folds or not heads:
        heads.append(fitter.fit(split.train, anchors).solve(penalty).state_dict())
    candidate = head_candidate(problem, encoder, vectors, heads, {"penalty": penalty}, None, path)
    divisor = _temperature(problem, candidate)
    return replace(candidate, temperature=divisor, unlabelled=unlabelled), heads


@dataclass(frozen=True)
class _Fitter:
    classes: ClassVectors
    vectors: Tensor
    goal: Goal

    def prior(self, rows: list[int], anchors: Anchors) -> TrainableHead:
        return self.classes.head(self.vectors[rows], self.goal.targets[rows], anchors)

    def fit(self, rows: list[int], anchors: Anchors) -> LinearFit:
        """Every example counts against a class that has none, which would soon never be given. So
        its likeliest unlabelled texts stand in for examples, or else it is left out of the loss."""
        prior, pool, goal = self.prior(rows, anchors), self.classes.pool, self.goal
        inputs, targets, weights = self.vectors[rows], goal.targets[rows], goal.weights[rows]
        counts = targets.sum(0)
        missing = (counts == 0).nonzero()[:, 0]
        each = min(max(int(counts.median()) // 2, LEAST_GUESSED), MOST_GUESSED)
        single = goal.task == "single_label"
        guessed = single and len(pool) >= each * len(counts)
        if guessed and len(missing):
            likeliest = prior(pool).log_softmax(1).T[missing].topk(each).indices.flatten()
            inputs = torch.cat([inputs, pool[likeliest]])
            guesses = functional.one_hot(missing.repeat_interleave(each), len(counts))
            targets = torch.cat([targets, guesses])
            weights = functional.pad(weights, (0, len(likeliest)), value=1)
        every = list(range(len(inputs)))
        fit = LinearFit(prior.shape, inputs, Goal(goal.task, targets, weights), every, prior)
        if single and not guessed:
            fit.offsets[:, missing] += _NEVER
        return fit


def _choose_anchors(
    fitter: _Fitter, problem: Problem, usual: Anchors, heartbeat: Callable[[], None]
) -> tuple[Anchors, list[LinearFit]]:
    """The anchors, and each round's fit. Names are dropped if the head is better without them."""
    rounds, goal = problem.split.rounds, problem.goal
    targets = goal.targets[[row for _, held in rounds for row in held]]

    def tried(anchors: Anchors) -> tuple[list[LinearFit], Tensor]:
        fits = [fitter.fit(train, anchors) for train, _ in rounds]
        outputs = [
            fit.solve(PENALTIES[0], heartbeat)(fitter.vectors[held])
            for fit, (_, held) in zip(fits, rounds, strict=True)
        ]
        return fits, calibrated_losses(goal.task, torch.cat(outputs), targets)

    (fits, losses), (other_fits, other_losses) = tried(usual), tried("examples")
    return ("examples", other_fits) if lead(other_losses, losses) > 1 else (usual, fits)


def _temperature(problem: Problem, candidate: Candidate) -> float:
    """Fitted on the ordinary rows if there are enough, and drawn towards 1 if the rows are few."""
    rows, outputs, goal = candidate.held_out.rows, candidate.held_out.outputs, problem.goal
    if not rows:
        return 1.0
    places = typical_rows(problem, rows, ORDINARY_TO_CALIBRATE)
    fitted = temperature(goal.task, outputs[places], goal.targets[rows][places])
    return math.pow(fitted, len(places) / (len(places) + TEMPERATURE_ROWS))
