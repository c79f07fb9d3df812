"""Runs the training loop once for each dev split or fold and, after folds, once on all rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Generic, Self, TypeVar

import torch

from headwater_models.classifier.options import Options
from headwater_models.classifier.recipes.problem import Problem, Validation
from headwater_models.classifier.recipes.tasks import ClassifierTask, TaskSetup
from headwater_models.classifier.recipes.trainable_head import Shape
from headwater_models.supervision import Supervisor
from headwater_models.training.plan import History, Plan
from headwater_models.training.progress import ProgressRange
from headwater_models.training.train import train

T = TypeVar("T", bound=ClassifierTask)
FINAL = -1


@dataclass(frozen=True)
class Schedule:
    epochs: float
    learning_rate: float
    batch_size: int

    def adapted(self, options: Options, rows: int, *, least_steps: int, most_epochs: int) -> Self:
        """The options, or else these values with more epochs where rows are few."""
        batch_size = options.batch_size or self.batch_size
        needed = min(most_epochs, math.ceil(least_steps * batch_size / rows))
        epochs = options.epochs or max(self.epochs, needed)
        return type(self)(epochs, options.learning_rate or self.learning_rate, batch_size)


@dataclass
class Rounds(Generic[T]):
    problem: Problem
    shape: Shape
    schedule: Schedule
    recipe: Callable[[int], Callable[..., T]]
    """For a round, what builds its task from `setup` and `goal`."""
    supervisor: Supervisor
    name: str
    processes: int
    limit: int | None = None
    """How many of the split's rounds are run, if not all."""
    shard: bool = False
    _model: T | None = None

    def validate(
        self,
        visit: Callable[[T], None] | None = None,
        promising: Callable[[Validation], bool] = lambda _: True,
    ) -> Validation:
        """Run the rounds in turn, for as long as the results so far are `promising`."""
        histories, outputs = [], []
        folds = [held for _, held in self.problem.split.rounds[: self.limit]]
        for at, held in enumerate(folds):
            task, history = self._run(at, *self.problem.split.rounds[at])
            histories.append(history)
            outputs.append(task.outputs(held))
            if visit:
                visit(task)
            self._model = None if self.problem.split.folds else task
            del task  # so that two models are never held at once
            held_out = Validation(folds[: at + 1], torch.cat(outputs), histories[0])
            if at + 1 < len(folds) and not promising(held_out):
                break
        return held_out

    def final(self) -> T:
        """The model that was validated on dev or, after folds, a new one trained on all rows."""
        return self._model or self._run(FINAL, self.problem.split.train, [])[0]

    def _run(self, at: int, rows: list[int], held: list[int]) -> tuple[T, History]:
        options, goal, folds = self.problem.options, self.problem.goal, self.problem.split.folds
        # Stopping early on a fold would bias its score, and the final fit has no dev rows.
        stops_early = options.early_stopping and not folds
        plan = Plan(
            epochs=self.schedule.epochs,
            batch_size=self.schedule.batch_size,
            seed=options.seed,
            evaluations=min(20, max(4, round(2 * self.schedule.epochs))),
            patience=4 if stops_early else None,
            keep="best_loss" if stops_early else "last",
            processes=self.processes,
            shard=self.shard,
            device=self.problem.device,
        )
        recipe = partial(
            self.recipe(at),
            setup=TaskSetup(goal.task, self.shape, rows, held, self.schedule.learning_rate),
            goal={"targets": goal.targets, "weights": goal.weights},
        )
        runs = (self.limit or len(folds) or 1) + bool(folds)
        span = ProgressRange(self.supervisor, at % runs / runs, (at % runs + 1) / runs)
        return train(recipe, plan, span, name=f"{self.name}-{at % runs}")
