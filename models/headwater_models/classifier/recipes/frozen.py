"""`method: head`: a head on a frozen encoder."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from headwater_models.batching import batches
from headwater_models.classifier.inference.encoder import Encoder, Window
from headwater_models.classifier.inference.head import Head
from headwater_models.classifier.options import Options
from headwater_models.classifier.recipes.linear import LinearFit, choose_penalty
from headwater_models.classifier.recipes.problem import Candidate, Problem, Validation
from headwater_models.classifier.recipes.rounds import Rounds, Schedule
from headwater_models.classifier.recipes.tasks import HeadTask
from headwater_models.classifier.recipes.trainable_head import TrainableHead
from headwater_models.classifier.report import PenaltyPoint
from headwater_models.supervision import Supervisor
from headwater_models.training.plan import History

REPORT_TOKENS = 2048
MLP = Schedule(epochs=20, learning_rate=1e-3, batch_size=64)


def embed(
    encoder: Encoder, texts: Sequence[list[Window]], supervisor: Supervisor, name: str = "vectors"
) -> Tensor:
    """Every text's vector. An interrupted run resumes from the last batch that it saved."""
    sizes = [sum(len(ids) for ids, _ in text) for text in texts]
    vectors = torch.full((len(texts), encoder.width), torch.nan)
    # 0.1.x saved its vectors without lowercasing.
    name = f"lowercased-{name}" if encoder.lowercase else name
    if saved := supervisor.load(name):
        vectors.copy_(load_file(saved / "vectors.safetensors")["vectors"])
    done, total, fresh = 0, sum(sizes), False

    def write(folder: Path) -> None:
        save_file({"vectors": vectors}, folder / "vectors.safetensors")

    for batch in batches(sizes, REPORT_TOKENS):
        if vectors[batch[0], 0].isnan():
            vectors[batch], fresh = encoder.vectors([texts[at] for at in batch]), True
            if supervisor.checkpoint_due():
                supervisor.save(name, write)
        done += sum(sizes[at] for at in batch)
        supervisor.report(done / total)
    if fresh:
        supervisor.save(name, write)
    return vectors


def fit_head(
    problem: Problem, encoder: Encoder, vectors: Tensor, supervisor: Supervisor
) -> tuple[Candidate, list[dict[str, Tensor]]]:
    """Also gives each round's head and then the final one, from which fine-tuning starts."""
    split, shape = problem.split, problem.shape(encoder.width, normalize=True)
    chosen: dict[str, Any] = {}
    history, path = None, list[PenaltyPoint]()
    if shape.mlp:
        # Under `auto` and `finetune`, the request's schedule applies to the encoder instead.
        options = problem.options if problem.options.method == "head" else Options()
        schedule = MLP.adapted(options, len(split.train), least_steps=200, most_epochs=100)
        task = partial(HeadTask, frozen=vectors)
        rounds = Rounds(
            problem, shape, schedule, lambda _: task, supervisor, "head", options.processes
        )
        tasks: list[HeadTask] = []
        history = rounds.validate(tasks.append).history
        heads = [done.head.cpu().state_dict() for done in [*tasks, rounds.final()]]
        chosen |= asdict(schedule)
    else:
        fits = [LinearFit(shape, vectors, problem.goal, train) for train, _ in split.rounds]
        held = [rows for _, rows in split.rounds]
        penalty, heads, path = choose_penalty(fits, held, vectors, problem.goal, supervisor.report)
        if split.folds:
            whole = LinearFit(shape, vectors, problem.goal, split.train)
            heads.append(whole.solve(penalty).state_dict())
        chosen["penalty"] = penalty
    return head_candidate(problem, encoder, vectors, heads, chosen, history, path), heads


def head_candidate(
    problem: Problem,
    encoder: Encoder,
    vectors: Tensor,
    heads: list[dict[str, Tensor]],
    chosen: dict[str, Any],
    history: History | None,
    path: list[PenaltyPoint],
) -> Candidate:
    """`heads` are each round's, and then the final one if that is another."""
    split, shape = problem.split, problem.shape(encoder.width, normalize=True)

    def folded(state: dict[str, Tensor]) -> Head:
        head = TrainableHead(shape)
        head.load_state_dict(state)
        return head.fold()

    held, final = [rows for _, rows in split.rounds], folded(heads[-1])
    outputs = [folded(state)(vectors[rows]) for state, rows in zip(heads, held, strict=False)]
    layout: dict[str, Any] = {"pooling": encoder.pooling, "max_tokens": encoder.max_tokens}
    layout["lowercase"] = encoder.lowercase
    return Candidate(
        method="head",
        description=problem.description.model_copy(update=layout),
        head=final,
        held_out=Validation(held, torch.cat(outputs), history, path),
        test_outputs=final(vectors[split.test]),
        chosen={"max_length": encoder.max_tokens} | chosen,
        write_body=encoder.write_pooling,
        vectors=vectors.__getitem__,
    )
