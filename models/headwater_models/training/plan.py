"""A training run's settings and history. Imports no torch, since the schemas use these."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError

Processes = Annotated[
    int,
    Field(
        ge=1,
        le=16,
        description="Processes that train together: one for each GPU, or sharing the worker's "
        "cores. Each holds the whole model, unless `shard` is set.",
    ),
]
Shard = Annotated[
    bool,
    Field(
        description="Split the weights, their gradients and the optimizer's state among the "
        "`processes`, so that each needs less memory."
    ),
]
PeakMemory = Annotated[
    list[int] | None,
    Field(
        description="For each training process, the most bytes that it held: resident memory, or "
        "tensors on its GPU. Null if the job took no gradient steps."
    ),
]


def check_shard(options: BaseModel, obstacle: str | None = None) -> None:
    """Refuse `shard: true` without `processes`, or with an option that is an `obstacle` to it."""
    if obstacle:
        message = f"{obstacle} cannot be sharded. Change it, or set `shard` to false."
    elif "processes" not in options.model_fields_set:
        message = "Set `processes` to the number of processes to split the model among."
    else:
        return
    # Unlike a ValueError, this names the field.
    raise ValidationError.from_exception_data(
        type(options).__name__,
        [{"type": "value_error", "loc": ("shard",), "input": True, "ctx": {"error": message}}],
    )


@dataclass(frozen=True)
class Plan:
    """How long and how to train. The learning rates belong to the task's groups."""

    epochs: float
    batch_size: int = 32
    seed: int = 0
    warmup: float = 0.1  # the share of steps over which rates rise; they then fall linearly to 0
    weight_decay: float = 0.01  # on matrices only
    beta2: float = 0.999
    clip: float = 1.0  # the largest gradient norm
    evaluations: int = 8  # on the dev split, evenly spaced; the last is at the last step
    patience: int | None = 3  # stop after this many evaluations without a new best
    keep: Literal["best_loss", "last"] = "best_loss"
    evaluate_first: bool = False  # so that the initial weights can be the best
    # A batch is split into micro-batches, each with its own random seed, which the processes divide
    # among them. So up to `parts` processes draw the same dropout masks as one process.
    parts: int = 2
    part_tokens: int = 4096  # a batch gets more parts until each is about this small
    processes: int = 1
    shard: bool = False
    device: str = "auto"
    bf16: bool = True  # autocast, where the hardware has bf16

    @property
    def least_parts(self) -> int:
        """A sharded run adds no parts for its processes, so any number give the same curve."""
        return self.parts if self.shard else max(self.parts, self.processes)

    def steps_per_epoch(self, examples: int) -> int:
        return math.ceil(examples / self.batch_size)

    def steps(self, examples: int) -> int:
        return max(1, round(self.epochs * self.steps_per_epoch(examples)))

    def rate_factor(self, step: int, steps: int) -> float:
        """What multiplies each group's rate at `step`, counted from 0."""
        rising = int(self.warmup * steps)
        return (step + 1) / (rising + 1) if step < rising else (steps - step) / (steps - rising)


@dataclass(frozen=True)
class TrainingPoint:
    """One point of a learning curve. `train_loss` is the mean since the point before."""

    step: int
    epoch: float
    train_loss: float | None
    dev_loss: float | None = None
    dev_score: float | None = None


@dataclass(frozen=True)
class History:
    """A run's learning curve. The weights that were kept are those of `best_step`."""

    curve: list[TrainingPoint]
    best_step: int
    steps: int
    stopped_early: bool
    precision: str
