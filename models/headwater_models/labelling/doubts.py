"""Finds the labels that a model contradicts."""

from torch import Tensor

LEAST_DOUBT = 0.5


def doubts(probs: Tensor, given: Tensor, multi_label: bool) -> Tensor:
    """From 0 to 1 for each text: by how much the model's likeliest answer is likelier than the
    given one. With several labels, that of the label on which they differ most.

    Both tensors are (texts, labels). `probs` should come from a model that did not see the text.
    """
    if multi_label:
        return (2 * (probs - given.float()).abs().amax(1) - 1).clamp(min=0)
    return probs.amax(1) - (probs * given).sum(1)
