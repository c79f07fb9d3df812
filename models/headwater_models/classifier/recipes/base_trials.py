"""`base: auto`: compares frozen encoders on a sample of the training rows."""

import time
import timeit
from collections.abc import Mapping
from dataclasses import dataclass, replace

from torch import Tensor

from headwater_models.classifier.data.examples import Pair
from headwater_models.classifier.data.splits import FOLDS, Split, split
from headwater_models.classifier.inference.encoder import Encoder
from headwater_models.classifier.objective import calibrated_losses, dev_score, lead
from headwater_models.classifier.options import Options
from headwater_models.classifier.recipes.interim import fit_quickly, sample
from headwater_models.classifier.recipes.problem import Problem
from headwater_models.supervision import Supervisor

LEAST_ROWS, MOST_ROWS = 200, 2000
CHARACTERS = 120_000  # of the whole sample, within those limits
TEXT_CHARACTERS = 1000  # the start of a text that is compared
NEGLIGIBLE_LOSS = 0.002  # about 0.1 points of accuracy
_TIMED_CHARACTERS = 10_000
_TIMINGS = 7


@dataclass(frozen=True)
class Scored:
    losses: Tensor
    """Each sampled row's, from a head that did not train on it."""
    score: float | None
    latency_ms: float


def sample_rows(problem: Problem) -> list[int]:
    """Rows that leave others to be scored: a version's score must not be of those that chose it.

    If the score will come from the folds, the first ones are left, which fine-tuning is scored on.
    """
    examples, parts = problem.examples, problem.split
    rows = parts.train
    if parts.folds and not parts.test:
        rows = sorted(at for fold in parts.folds[len(parts.folds) // 2 :] for at in fold)
    characters = sum(_length(_start(examples.texts[at], TEXT_CHARACTERS)) for at in rows)
    wanted = min(max(len(rows) * CHARACTERS / characters, LEAST_ROWS), MOST_ROWS)
    return sample(examples, Split(rows, [], [], []), wanted / len(rows))[0]


def sample_problem(problem: Problem, rows: list[int]) -> Problem:
    examples = problem.examples.take(rows)
    examples = replace(examples, texts=[_start(text, TEXT_CHARACTERS) for text in examples.texts])
    own = problem.options
    options = Options(method="head", folds=FOLDS, seed=own.seed, class_weight=own.class_weight)
    parts = split(examples, ["train"] * len(rows), options)
    return Problem(examples, parts, options, problem.device)


def latency_ms(encoder: Encoder, texts: list[Pair]) -> float:
    """For the text of median length, by this thread's CPU time, which other work adds little to."""
    text = _start(sorted(texts, key=_length)[len(texts) // 2], _TIMED_CHARACTERS)
    timer = timeit.Timer(lambda: encoder.vectors(encoder.windows([text])), timer=time.thread_time)
    return 1000 * min(timer.repeat(_TIMINGS, number=1))


def score(problem: Problem, encoder: Encoder, latency: float, supervisor: Supervisor) -> Scored:
    held_out, task = fit_quickly(problem, encoder, supervisor).held_out, problem.goal.task
    outputs, targets = held_out.outputs, problem.goal.targets[held_out.rows]
    return Scored(
        calibrated_losses(task, outputs, targets), dev_score(task, outputs, targets), latency
    )


def best(scored: Mapping[str, Scored]) -> str:
    """The fastest of those whose loss is not clearly and notably above the lowest."""
    lowest = min(scored.values(), key=lambda one: float(one.losses.mean())).losses
    close = (name for name in scored if lead(lowest + NEGLIGIBLE_LOSS, scored[name].losses) <= 1)
    return min(close, key=lambda name: scored[name].latency_ms)


def _start(text: Pair, characters: int) -> Pair:
    return text[0].strip()[:characters], text[1] and text[1].strip()[:characters]


def _length(text: Pair) -> int:
    return len(text[0]) + len(text[1] or "")
