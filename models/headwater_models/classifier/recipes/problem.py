"""The input and the output of every training method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from headwater_models.classifier.data.examples import Examples, Matrix
from headwater_models.classifier.data.splits import Split
from headwater_models.classifier.description import Description
from headwater_models.classifier.inference.head import Head
from headwater_models.classifier.objective import Goal
from headwater_models.classifier.options import Options
from headwater_models.classifier.recipes.trainable_head import Shape
from headwater_models.classifier.report import PenaltyPoint
from headwater_models.training.plan import History


@dataclass(frozen=True)
class Problem:
    examples: Examples
    split: Split
    options: Options
    device: str = "cpu"
    labels: tuple[str, ...] = ()
    """The classes that the user named. Any of them, or all, may have no example."""
    suggested: frozenset[int] = frozenset()
    """The positions of the examples that were suggested for being hard to classify."""
    pairs: bool = False
    """Whether the texts are pairs, for a problem without examples."""
    base_sample: frozenset[int] = frozenset()
    """The positions of the examples that chose the base, which the version's score leaves out."""

    @cached_property
    def description(self) -> Description:
        """The fields that follow from the data: the task, the labels and whether it has pairs."""
        examples = self.examples.take(self.split.train + self.split.dev)
        pairs = examples.texts[0][1] is not None if examples else self.pairs
        labels = tuple(sorted({*examples.labels, *self.labels}))
        return Description(task=examples.task, labels=labels, pairs=pairs)

    @cached_property
    def goal(self) -> Goal:
        targets = torch.from_numpy(self.examples.targets(self.description.labels))
        return Goal.of(self.examples.task, targets, self.split.train, self.options.class_weight)

    def shape(self, inputs: int, *, normalize: bool, input_dropout: float = 0) -> Shape:
        outputs = self.goal.targets.shape[1]
        return Shape(inputs, outputs, self.options.mlp, normalize, input_dropout)


@dataclass(frozen=True)
class Validation:
    """A recipe's outputs for rows that it did not train on."""

    folds: list[list[int]]
    """The rows that each round held out. A dev split is one fold."""
    outputs: Tensor
    history: History | None
    penalty_path: Sequence[PenaltyPoint] = ()

    @property
    def rows(self) -> list[int]:
        return [row for fold in self.folds for row in fold]


@dataclass(frozen=True)
class Candidate:
    """A trained model, not yet calibrated. Outputs are logits, or standardised values."""

    method: str
    description: Description
    head: Head
    held_out: Validation
    test_outputs: Tensor
    chosen: dict[str, Any]
    """The values of the options that the request left unset."""
    write_body: Callable[[Path], None]
    """Writes the files of everything below the head."""
    temperature: float | None = None
    label_threshold: float | None = None
    """Set by a recipe whose held-out rows are too few, or too unusual, to fit them on alone."""
    unlabelled: Tensor | None = None
    """The vectors of a sample of the unlabelled texts, (texts, width)."""
    vectors: Callable[[list[int]], Tensor] | None = None
    """The encoder's vectors of the examples at these positions. None for a baseline."""
    fold_similarity: Sequence[Matrix] = ()
    """For each fold, its rows' similarity to the other folds, if each tuned its own encoder."""
