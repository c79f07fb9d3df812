"""`fast: true`: fits a fast stage, and chooses which texts it answers."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array

from headwater_models.batching import chunk_by_cost
from headwater_models.classifier.data.examples import Matrix
from headwater_models.classifier.data.splits import FOLDS, split
from headwater_models.classifier.data.word_features import NO_WORDS, Features, Floats, Vocabulary
from headwater_models.classifier.description import FastRule
from headwater_models.classifier.evaluation.fast_loss import (
    MOST_LOSS,
    StageRows,
    counted_losses,
    expected_losses,
    sums_above,
)
from headwater_models.classifier.inference.fast_stage import (
    LONGEST_TEXT,
    FastStage,
    features_of,
    is_answered,
    logits_of,
    margins,
)
from headwater_models.classifier.inference.verdicts import Flags
from headwater_models.classifier.objective import temperature
from headwater_models.classifier.options import Options
from headwater_models.classifier.recipes.neighbors import ENOUGH_ORDINARY, typical_rows
from headwater_models.classifier.recipes.problem import Problem, Validation

# The stage trains on a sample within these limits, which bound its time and memory.
MOST_CHARACTERS = 5_000_000
MOST_CHARACTER_LABELS = 1_000_000_000
MOST_WEIGHTS = 8_000_000
PENALTY = 0.5  # the SVM's C
ENOUGH_ROWS = 10_000  # held out, from which the stage is not cross-validated further
LEAST_SHARE = 0.05  # a stage that answers fewer texts is not kept
# The least familiar of the held-out texts go to the encoder, which alone can tell what is off
# topic. Among many labels a wide margin is itself a sign that a text is on topic.
UNFAMILIAR, UNFAMILIAR_OF_MANY, UNFAMILIAR_OF_FEW = 0.01, 0.1, 0.3
MANY_LABELS = 10
SAFEGUARD_SHARE = 0.5  # of the errors that `abstain_precision` or `target` allows
TEMPERATURE_ROWS = 20  # passed rows at which their own temperature counts as much as the head's
_CHARACTERS_AT_ONCE = 2**18


@dataclass(frozen=True)
class Cascade:
    """A fast stage, its rule, and its scores for the encoder's held-out rows and the test rows."""

    stage: FastStage
    rule: FastRule
    held_out: Floats
    test: Floats
    expected_loss: float

    def combine(self, stage_scores: Floats, encoder_probs: Matrix) -> tuple[Matrix, Flags]:
        """The probabilities as they are served, and whether each is the stage's."""
        fast, probs = is_answered(self.rule, stage_scores), self.passed(encoder_probs)
        logits = torch.from_numpy(logits_of(self.rule, stage_scores[fast]))
        probs[fast] = logits.double().softmax(1).numpy()
        return probs, fast

    def passed(self, encoder_probs: Matrix) -> Matrix:
        """The probabilities of texts that the stage has passed on."""
        logits = torch.from_numpy(encoder_probs).log() / self.rule.encoder_temperature
        return logits.softmax(1).numpy()


def cascades(
    problem: Problem, encoder: Validation, probs: Matrix, heartbeat: Callable[[], None]
) -> Iterator[Cascade]:
    """The stage that answers most within the allowed loss, and then one that answers half as many.

    `probs` are the encoder's for its held-out rows. There is none if too few texts can be answered.
    """
    trainer = _Trainer.of(problem, heartbeat)
    if not trainer.knows_every_label:
        return
    stage = trainer.fit(problem.split.train)
    rows, scores = _unseen_scores(problem, trainer, stage)
    typical, shared = (typical_rows(problem, one, ENOUGH_ORDINARY) for one in (rows, encoder.rows))
    held_out = scores[: len(encoder.rows)]
    unseen = _Scored(problem, [rows[at] for at in typical], scores[typical])
    both = _Scored(problem, [encoder.rows[at] for at in shared], held_out[shared])
    familiarity = _least_familiarity(problem, unseen.scores[:, -1])
    thresholds, losses = _allowed_margins(unseen, both, probs[shared], familiarity)
    if not len(thresholds):
        return
    test = _scores(problem, stage, problem.split.test)
    for at in len(thresholds) - 1, len(thresholds) // 2:
        rule = FastRule(
            margin=thresholds[at], familiarity=familiarity, temperature=1, encoder_temperature=1
        )
        calibrated = _with_temperatures(rule, unseen, both, probs[shared])
        yield Cascade(stage, calibrated, held_out, test, float(losses[at]))


@dataclass(frozen=True)
class _Trainer:
    problem: Problem
    rows: list[int]
    """The training rows that any fit may use, in ascending order."""
    features: Features
    heartbeat: Callable[[], None]

    @classmethod
    def of(cls, problem: Problem, heartbeat: Callable[[], None]) -> "_Trainer":
        examples, labels = problem.examples, problem.description.labels
        readable = (at for at in problem.split.train if len(examples.texts[at][0]) <= LONGEST_TEXT)
        shuffled = sorted(readable, key=examples.fingerprints.__getitem__)
        firsts = {examples.truths[at]: at for at in reversed(shuffled)}.values()
        totals = accumulate(len(examples.texts[at][0]) for at in shuffled)
        most = min(MOST_CHARACTERS, MOST_CHARACTER_LABELS // len(labels))
        rows = sorted({*firsts, *shuffled[: sum(total <= most for total in totals)]})
        return cls(problem, rows, features_of([examples.texts[at] for at in rows]), heartbeat)

    @property
    def knows_every_label(self) -> bool:
        return self.problem.examples.take(self.rows).labels == self.problem.description.labels

    def fit(self, train: list[int]) -> FastStage:
        """A linear SVM for each label against the rest."""
        from sklearn.svm import LinearSVC

        self.heartbeat()
        goal, places = self.problem.goal, np.flatnonzero(np.isin(self.rows, train)).tolist()
        rows, features = [self.rows[at] for at in places], self.features.take(places)
        targets, count = goal.targets[rows], goal.targets.shape[1]
        vocabulary = Vocabulary.of(features, MOST_WEIGHTS // count)
        weight = np.zeros((len(vocabulary.keys), count), np.float32)
        bias = np.full(count, -1, np.float32)
        labels = targets.argmax(1).numpy()
        if len(present := np.unique(labels)) > 1:  # a fold may lack some labels
            matrix = vocabulary.weigh(features)[0]
            scale = _naive_bayes_scale(matrix, csr_array(targets.numpy()[:, present]))
            matrix.data *= scale[matrix.indices]
            svm = LinearSVC(C=PENALTY, tol=0.05, max_iter=50, dual=True, random_state=0)
            with warnings.catch_warnings(action="ignore"):  # held-out rows judge a rough fit too
                svm.fit(matrix, labels, goal.weights[rows].numpy())
            signs = np.array([-1, 1]) if len(present) == 2 else 1
            weight[:, present], bias[present] = (
                (svm.coef_ * scale).T * signs,
                svm.intercept_ * signs,
            )
        return FastStage(vocabulary, weight, bias)


def _naive_bayes_scale(matrix: csr_array, targets: csr_array) -> Matrix:
    """Gives more weight to the features that tell labels apart, as in Wang and Manning (2012).

    It is the root of a feature's largest log ratio between its rates in one label and in the rest.
    """
    counts = (targets.T @ matrix.sign()).toarray()  # (labels, features)
    shares = (counts.sum(1, keepdims=True) + 1) / (counts.sum() + len(counts))
    ratios = (counts / shares + 2) / ((counts.sum(0) - counts) / (1 - shares) + 2)
    squares, energy = np.abs(np.log(ratios)).max(0) + 1e-6, matrix.power(2).sum(0)
    return np.asarray(np.sqrt(squares * energy.sum() / (energy @ squares)))


def _scores(problem: Problem, stage: FastStage, rows: list[int]) -> Floats:
    texts = (problem.examples.texts[at] for at in rows)
    chunks = chunk_by_cost(texts, lambda text: len(text[0]), _CHARACTERS_AT_ONCE)
    return np.concatenate([stage.read_texts(chunk) for chunk in chain([[]], chunks)])


def _unseen_scores(
    problem: Problem, trainer: _Trainer, stage: FastStage
) -> tuple[list[int], Floats]:
    """Rows, with the scores of a stage that did not train on them. The split's own come first."""
    if problem.split.folds:
        rounds = problem.split.rounds
        scores = [_scores(problem, trainer.fit(train), held) for train, held in rounds]
        return [at for _, held in rounds for at in held], np.concatenate(scores)
    rows, scores = list(problem.split.dev), [_scores(problem, stage, problem.split.dev)]
    examples = problem.examples.take(trainer.rows)
    options = Options(folds=FOLDS, seed=problem.options.seed)
    for parts in split(examples, ["train"] * len(examples), options, named=True).rounds:
        train, held = ([trainer.rows[at] for at in part] for part in parts)
        if len(rows) < ENOUGH_ROWS:
            rows += held
            scores.append(_scores(problem, trainer.fit(train), held))
    return rows, np.concatenate(scores)


@dataclass(frozen=True)
class _Scored:
    problem: Problem
    rows: list[int]
    scores: Floats

    @property
    def truths(self) -> NDArray[np.int64]:
        return self.problem.goal.targets.argmax(1)[self.rows].numpy()

    @property
    def answers(self) -> NDArray[np.intp]:
        return np.asarray(self.scores[:, :-1].argmax(1))

    def stage_rows(self, familiarity: float, *, weighted: bool) -> StageRows:
        leads = np.where(self.scores[:, -1] >= familiarity, margins(self.scores), -np.inf)
        weights = self.problem.goal.weights[self.rows].double().numpy() ** int(weighted)
        return StageRows(leads.astype(np.float64), self.answers != self.truths, weights)


def _least_familiarity(problem: Problem, familiarity: Floats) -> float:
    share = UNFAMILIAR
    if problem.options.off_topic_rate:
        many = len(problem.description.labels) >= MANY_LABELS
        share = UNFAMILIAR_OF_MANY if many else UNFAMILIAR_OF_FEW
    read = familiarity[familiarity > NO_WORDS]
    return float(np.quantile(read, share)) - 1e-5 if len(read) else 1.0


def _allowed_margins(
    unseen: _Scored, both: _Scored, probs: Matrix, familiarity: float
) -> tuple[Matrix, Matrix]:
    """The margins that may be the threshold, widest first, and the expected loss of each.

    The loss is also limited with the classes' weights, or a rare class could bear all of it.
    """
    encoder_wrong = probs.argmax(1) != both.truths
    leads = unseen.stage_rows(familiarity, weighted=False).margins
    thresholds = np.sort(leads[leads > 0])[::-1][math.ceil(LEAST_SHARE * len(leads)) :]
    allowed = _leaves_room_for_safeguards(unseen, leads, thresholds)
    for weighted in True, False:
        rows, shared = (one.stage_rows(familiarity, weighted=weighted) for one in (unseen, both))
        losses = expected_losses(rows, shared, encoder_wrong, thresholds)
        allowed &= losses <= MOST_LOSS
        allowed &= counted_losses(shared, encoder_wrong, thresholds) <= shared.most_counted
    return thresholds[allowed], losses[allowed]


def _leaves_room_for_safeguards(unseen: _Scored, leads: Matrix, thresholds: Matrix) -> Flags:
    """A threshold cannot single out the errors of which the stage is sure, so they must be few."""
    options, truths, answers = unseen.problem.options, unseen.truths, unseen.answers

    def count(flags: Flags) -> Matrix:
        return sums_above(leads, flags.astype(np.float64), thresholds)

    limits = []  # the stage's errors, and the number that the option allows
    if precision := options.abstain_precision:
        limits.append((count(answers != truths), (1 - precision) * count(leads > 0)))
    if target := options.target:
        label = unseen.problem.description.labels.index(target.label)
        given, true = answers == label, truths == label
        allowances = {
            "precision": (1 - target.value) * count(given),
            "recall": (1 - target.value) * true.sum(),
            "false_positive_rate": target.value * (~true).sum(),
        }
        errors = count(true & ~given if target.recall else given & ~true)
        limits.append((errors, allowances[target.measure]))
    allowed = np.ones(len(thresholds), dtype=bool)
    for errors, most in limits:
        allowed &= errors <= SAFEGUARD_SHARE * most
    return allowed


def _with_temperatures(rule: FastRule, unseen: _Scored, both: _Scored, probs: Matrix) -> FastRule:
    """Each stage is calibrated on the texts that it answers."""
    targets = unseen.problem.goal.targets
    fast, passed = is_answered(rule, unseen.scores), ~is_answered(rule, both.scores)
    scores = torch.from_numpy(unseen.scores[fast, :-1])
    fitted = {
        "temperature": temperature(
            "single_label", scores, targets[unseen.rows][torch.from_numpy(fast)]
        )
    }
    if count := int(passed.sum()):
        logits = torch.from_numpy(probs[passed]).clamp(min=1e-300).log()
        own = temperature("single_label", logits, targets[both.rows][torch.from_numpy(passed)])
        fitted["encoder_temperature"] = math.pow(own, count / (count + TEMPERATURE_ROWS))
    return rule.model_copy(update=fitted)
