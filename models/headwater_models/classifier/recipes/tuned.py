"""`head`, `finetune`, and `auto`, which tries both."""

import math
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from headwater_models.batching import batches
from headwater_models.classifier.data.class_sizes import class_sizes, short_classes
from headwater_models.classifier.data.examples import Matrix
from headwater_models.classifier.data.safeguard_rows import is_ample
from headwater_models.classifier.inference.encoder import (
    BATCH_TOKENS,
    Encoder,
    Window,
    write_tokenizer,
)
from headwater_models.classifier.objective import calibrated_losses, dev_score, lead, temperature
from headwater_models.classifier.recipes.frozen import embed, fit_head
from headwater_models.classifier.recipes.neighbors import fold_similarity
from headwater_models.classifier.recipes.pairs import PairTask, overlaps
from headwater_models.classifier.recipes.problem import Candidate, Problem, Validation
from headwater_models.classifier.recipes.rounds import Rounds, Schedule
from headwater_models.classifier.recipes.tasks import TuningTask
from headwater_models.classifier.report import Trial
from headwater_models.errors import TrainingError
from headwater_models.supervision import Supervisor
from headwater_models.training.progress import ProgressRange

ROWS_TO_CHOOSE = 100  # held-out rows needed before a tuned model may replace the head
FROZEN_SHARE = 0.08  # of the work: one pass forward, against three or four passes both ways


def fit_transformer(
    problem: Problem, encoder: Encoder, supervisor: Supervisor, on_head: Callable[[Candidate], None]
) -> tuple[Candidate, list[Trial]]:
    """The model to keep, and how each candidate did. `on_head` gets `auto`'s frozen head."""
    method = problem.options.method
    share = 1.0 if method == "head" else FROZEN_SHARE
    texts = encoder.windows(problem.examples.texts)
    vectors = embed(encoder, texts, ProgressRange(supervisor, 0, 0.8 * share))
    fitting = ProgressRange(supervisor, 0.8 * share, share)
    frozen, heads = fit_head(problem, encoder, vectors, fitting)
    if method == "head":
        return frozen, []
    if method == "auto":
        on_head(frozen)
    return fine_tune(problem, encoder, texts, frozen, heads, supervisor)


def fine_tune(
    problem: Problem,
    encoder: Encoder,
    texts: list[list[Window]],
    frozen: Candidate,
    heads: list[dict[str, Tensor]],
    supervisor: Supervisor,
) -> tuple[Candidate, list[Trial]]:
    """Tunes from the frozen candidate's `heads`. Under `auto` it keeps the better of the two."""
    method = problem.options.method
    if problem.options.off_topic_rate and problem.split.folds:
        return frozen, []  # a threshold from the folds' encoders would not hold for the final one
    rounds = _rounds(problem, encoder, texts, frozen.held_out, heads, supervisor)

    def promising(so_far: Validation) -> bool:
        return bool(problem.options.folds) or _compare(problem, frozen.held_out, so_far)[0]

    similarities: list[Matrix] = []

    def measure_fold(task: TuningTask) -> None:
        vectors = partial(_vectors, task, encoder, partial(supervisor.report, 0))
        similarities.append(fold_similarity(problem, vectors, task.setup.dev))

    try:
        held_out = rounds.validate(measure_fold if problem.split.folds else None, promising)
    except TrainingError as error:
        # The default learning rate diverged: fall back to the frozen head.
        if error.code == "diverged" and method == "auto" and not problem.options.learning_rate:
            return frozen, []
        raise
    wins, trials = _compare(problem, frozen.held_out, held_out)
    if not wins:
        return frozen, trials
    task = rounds.final()

    def write_body(folder: Path) -> None:
        task.model.save_pretrained(folder)
        write_tokenizer(encoder.folder, folder)
        encoder.write_pooling(folder)

    tuned = Candidate(
        method="finetune",
        description=frozen.description,
        head=task.head.fold(),
        held_out=held_out,
        test_outputs=task.outputs(problem.split.test),
        chosen={"max_length": encoder.max_tokens} | asdict(rounds.schedule),
        write_body=write_body,
        vectors=partial(_vectors, task, encoder, partial(supervisor.report, 0.99)),
        fold_similarity=similarities,
    )
    return tuned, trials


def usual_schedule(rows: int, outputs: int, width: int) -> Schedule:
    """8e-5 suits MiniLM, 3e-5 BERT-base and 2e-5 BERT-large; many classes take longer to learn."""
    epochs = 1 if rows > 200_000 else 2 if rows > 50_000 else 4 if outputs > 10 else 3
    rate = float(f"{min(1e-3, 8e-5 * (384 / width) ** 1.5):.0e}")
    return Schedule(epochs, rate, batch_size=16 if rows < 5000 else 32)


def learns_overlap(problem: Problem, encoder: Encoder) -> bool:
    """In a decoder, the first text of a pair cannot see the second."""
    return problem.description.pairs and not encoder.transformer.network.geometry.causal


@torch.no_grad()
def _vectors(
    task: TuningTask, encoder: Encoder, heartbeat: Callable[[], None], examples: list[int]
) -> Tensor:
    """The tuned encoder's vectors, in the precision that the frozen one runs in."""
    vectors, bf16 = (
        torch.empty(len(examples), encoder.width),
        encoder.transformer.precision != "fp32",
    )
    for batch in batches([task.sizes[at] for at in examples], BATCH_TOKENS):
        heartbeat()
        with torch.autocast(task.device.type, torch.bfloat16, enabled=bf16):
            vectors[batch] = task.vectors([examples[at] for at in batch]).cpu()
    return vectors


def _rounds(
    problem: Problem,
    encoder: Encoder,
    texts: list[list[Window]],
    first: Validation,
    heads: list[dict[str, Tensor]],
    supervisor: Supervisor,
) -> Rounds[TuningTask]:
    options, rows = problem.options, len(problem.split.train)
    shape = problem.shape(encoder.width, normalize=True)
    usual = usual_schedule(rows, shape.outputs, encoder.width)
    divisor = temperature(problem.goal.task, first.outputs, problem.goal.targets[first.rows])
    base: dict[str, Any] = {"texts": texts, "base": encoder.folder, "pooling": encoder.pooling}
    task: Callable[..., TuningTask] = partial(TuningTask, **base)
    if learns_overlap(problem, encoder):
        task = partial(PairTask, runs=overlaps(encoder, problem.examples.texts), **base)

    def recipe(at: int) -> Callable[..., TuningTask]:
        head = {
            name: tensor / divisor if name.startswith("last.") else tensor
            for name, tensor in heads[at].items()
        }
        return partial(task, head=head)

    schedule = usual.adapted(options, rows, least_steps=60, most_epochs=8)
    count, span = _rounds_to_run(problem), ProgressRange(supervisor, FROZEN_SHARE, 0.99)
    return Rounds(
        problem, shape, schedule, recipe, span, "finetune", options.processes, count, options.shard
    )


def _rounds_to_run(problem: Problem) -> int:
    """Every fold if `folds` was given. Otherwise, enough to choose by, to score each class and
    to set the thresholds."""
    folds, options = problem.split.folds, problem.options
    if options.folds or not folds:
        return len(folds) or 1
    count = math.ceil(ROWS_TO_CHOOSE / len(folds[0])) if options.method == "auto" else 1
    sizes = class_sizes(problem.examples.take(problem.split.train))
    while count < len(folds):
        held_out = problem.examples.take([at for fold in folds[:count] for at in fold])
        if not short_classes(class_sizes(held_out), sizes) and is_ample(options, held_out):
            break
        count += 1
    return min(count, len(folds))


def _compare(problem: Problem, frozen: Validation, tuned: Validation) -> tuple[bool, list[Trial]]:
    """Whether to keep the tuned model. Its held-out rows are a prefix of the frozen head's."""
    task, targets = problem.goal.task, problem.goal.targets[tuned.rows]
    outputs: dict[str, Tensor] = {"head": frozen.outputs[: len(targets)], "finetune": tuned.outputs}
    each = {name: calibrated_losses(task, one, targets) for name, one in outputs.items()}
    if problem.options.method == "finetune":
        guess = (targets - targets.mean(0)).square().sum(1)
        if lead(each["head"], guess) > 4 and lead(each["finetune"], guess) < 1:
            raise TrainingError(
                "Training diverged: the tuned model does no better than guessing, though the "
                "frozen one did. Try a learning_rate ten times smaller.",
                code="diverged",
            )
        wins = True
    else:
        # One small fold is noisy, so the tuned model must then lead by a standard error.
        margin = 1 if len(tuned.rows) < len(frozen.rows) else 0
        wins = lead(each["finetune"], each["head"]) > margin
    return wins, [
        Trial(
            method=name,
            dev_loss=float(each[name].mean()),
            dev_score=dev_score(task, one, targets),
            kept=wins == (name == "finetune"),
        )
        for name, one in outputs.items()
    ]
