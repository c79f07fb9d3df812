"""The loss for each kind of target, and temperature calibration."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from headwater_models.transformer.kinds import Task

SKEWED = 4  # the ratio of the largest class to the smallest from which `auto` weights classes


def losses(task: Task, outputs: Tensor, targets: Tensor, smoothing: float = 0.0) -> Tensor:
    """Each row's negative log-likelihood, (rows,). Both tensors are (rows, outputs)."""
    if task == "single_label":
        return functional.cross_entropy(
            outputs, targets, reduction="none", label_smoothing=smoothing
        )
    if task == "multi_label":
        each = functional.binary_cross_entropy_with_logits(outputs, targets, reduction="none")
        return each.sum(1)
    return (outputs - targets).square().sum(1) / 2


def predictions(task: Task, outputs: Tensor) -> Tensor:
    """Probabilities, or a numeric model's values."""
    if task == "numeric":
        return outputs
    return outputs.softmax(1) if task == "single_label" else outputs.sigmoid()


def temperature(task: Task, outputs: Tensor, targets: Tensor) -> float:
    """The divisor of the logits that fits held-out rows best (Guo et al. 2017).

    The targets are softened as if one more row had been wrong, much as in Platt (1999), so that a
    few rows without an error do not make the model certain.
    """
    from scipy.optimize import minimize_scalar

    if task == "numeric":
        return 1.0
    outputs, targets = outputs.double(), targets.double()
    rows, width = targets.shape
    prior = 1 / width if task == "single_label" else targets.mean()
    softened = (targets * rows + prior) / (rows + 1)
    best = minimize_scalar(
        lambda log: float(losses(task, outputs / math.exp(log), softened).mean()),
        bounds=(-4, 4),
        options={"xatol": 1e-4},
    )
    return math.exp(best.x)


def calibrated_losses(task: Task, outputs: Tensor, targets: Tensor) -> Tensor:
    """Each row's Brier score after calibration, or its squared error. Model selection uses this.

    On a few hundred rows accuracy is far noisier, and a few wrong labels dominate log loss.
    """
    calibrated = predictions(task, outputs / temperature(task, outputs, targets))
    return (calibrated - targets).square().sum(1)


def lead(first: Tensor, second: Tensor) -> float:
    """By how many standard errors the first losses are below the second, row for row."""
    gains = second - first
    return float(gains.mean() / (gains.std(correction=0) + 1e-12)) * math.sqrt(len(gains))


def dev_score(task: Task, outputs: Tensor, targets: Tensor) -> float | None:
    """Accuracy, micro-F1 at a threshold of 0.5, or Pearson's r."""
    if task == "single_label":
        score = (outputs.argmax(1) == targets.argmax(1)).float().mean()
    elif task == "multi_label":
        score = 2 * targets[outputs > 0].sum() / ((outputs > 0).sum() + targets.sum())
    else:
        score = functional.cosine_similarity(outputs - outputs.mean(), targets - targets.mean(), 0)
    return float(score) if score.isfinite() else None


@dataclass(frozen=True)
class Goal:
    """Every example's target and weight in the training loss."""

    task: Task
    targets: Tensor  # (examples, outputs); a numeric target is standardised
    weights: Tensor  # (examples,), with mean 1 over the training rows
    center: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, task: Task, targets: Tensor, train: list[int], class_weight: str) -> "Goal":
        weights = torch.ones(len(targets))
        if task == "numeric":
            center, spread = float(targets[train].mean()), float(targets[train].std()) or 1.0
            return cls(task, ((targets - center) / spread).float(), weights, center, spread)
        targets = targets.float()
        if task == "single_label" and train:
            counts = targets[train].sum(0).clamp(min=1)
            skewed = counts.max() >= SKEWED * counts.min()
            power = {"balanced": 1.0, "auto": 0.5 if skewed else 0.0, "none": 0.0}[class_weight]
            weights = targets @ counts**-power
            weights /= weights[train].mean()
        return cls(task, targets, weights)
