"""A head that needs no labelled example: each class is a vector, made from the class's name.

All vectors have length 1. The constants were chosen for MiniLM on rows held out of training files.
"""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from headwater_models.classifier.recipes.trainable_head import Shape, TrainableHead
from headwater_models.transformer.kinds import Task

SCALE = 16.0  # logits per unit of cosine, at which the probabilities are about calibrated
ASSIGNMENT_SCALE = 50.0  # the same, for assigning unlabelled texts to classes
ANCHOR_WEIGHT = 0.4  # of a class's name and examples, beside the mean of its unlabelled texts
EXAMPLES_WEIGHT = 2.0  # of the mean of a class's examples, beside its name
MEAN_SHRINKAGE = 3  # texts added to the divisor of a mean, so that a few move a class little
STEPS = 5
USUAL_VARIANCE = 0.5  # of texts' vectors. Some encoders' vary far less, and need larger scales
LABELS_PER_TEXT = 1.2  # assumed of a multi-label task until its examples say otherwise
FEW_TEXTS = 20

Anchors = Literal["names", "both", "examples"]
"""What a class's vector is made from. A class without an example always uses its name."""


def class_text(name: str, description: str | None) -> str:
    """What is embedded for a class: `card_arrival` and `CardArrival` become words."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.|/-]+", " ", name).strip() or name
    if not description or description.isspace():
        return words
    # A name such as `A` or `12` would only add noise to its description.
    return f"{words}: {description}" if re.search(r"[^\W\d_]{2}", words) else description


@dataclass(frozen=True)
class ClassVectors:
    task: Task
    names: Tensor  # (classes, width)
    pool: Tensor  # (unlabelled texts, width)
    texts: Tensor  # the pool and the examples, whose labels are not used

    def head(self, examples: Tensor, targets: Tensor, anchors: Anchors) -> TrainableHead:
        """Each class's logit rises with a text's cosine to the class's vector."""
        if anchors == "names":
            classes = self._from_names
        else:
            center, counts = self.texts.mean(0), targets.sum(0)[:, None]
            start = self.names if anchors == "both" else torch.where(counts > 0, center, self.names)
            means = targets.T @ (examples - center) / (counts + MEAN_SHRINKAGE)
            classes = self._moved_to_pool(start + EXAMPLES_WEIGHT * means)
        if self.task == "single_label":
            weight, bias = classes - classes.mean(0), torch.zeros(len(classes))
        else:
            weight, bias = self._separate_labels(classes, targets)

        head = TrainableHead(Shape(self.names.shape[1], len(classes), None, normalize=True))
        head.eval().requires_grad_(False)
        head.center, head.scale = self._standardization
        scale = SCALE * self._gain
        head.last.weight.copy_(scale * weight * head.scale)
        head.last.bias.copy_(scale * (bias + weight @ head.center))
        return head

    @cached_property
    def _from_names(self) -> Tensor:
        return self._moved_to_pool(self.names)

    def _moved_to_pool(self, anchors: Tensor) -> Tensor:
        """Soft spherical k-means on the pool, with each centre drawn towards its anchor.

        The vectors are not centred: that would split a pool evenly between unequal classes.
        """
        classes = functional.normalize(anchors)
        for _ in range(STEPS if len(self.pool) else 0):
            shares = (self.pool @ classes.T * (ASSIGNMENT_SCALE * self._gain)).softmax(1)
            shares = functional.threshold(shares, 1e-9, 0)  # subnormal floats are slow
            means = shares.T @ self.pool / (shares.sum(0)[:, None] + MEAN_SHRINKAGE)
            classes = functional.normalize(ANCHOR_WEIGHT * anchors + means)
        return classes

    def _separate_labels(self, classes: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Weights and biases whose scores are positive for a likely number of labels a text."""
        count = len(classes)
        weight = classes - classes.sum(0) / (count + 2)
        if len(self.texts) < FEW_TEXTS:
            return weight, torch.full((count,), -0.08 * math.log(count))
        scores = self.texts @ weight.T
        assumed = min(LABELS_PER_TEXT, count / 2)
        per_text = (float(targets.sum()) + 5 * assumed) / (len(targets) + 5)
        given = max(1, round(per_text * len(scores)))
        cut = (scores - scores.mean(0)).flatten().topk(given).values[-1]
        return weight, -scores.mean(0) - cut

    @cached_property
    def _gain(self) -> float:
        if len(self.texts) < FEW_TEXTS:
            return 1.0
        return max(1.0, USUAL_VARIANCE / max(float(self.texts.var(0).sum()), 1e-4))

    @cached_property
    def _standardization(self) -> tuple[Tensor, Tensor]:
        head = TrainableHead(Shape(self.names.shape[1], 1, None, normalize=True))
        head.standardize(torch.cat([self.texts, self.names]))
        return head.center, head.scale
