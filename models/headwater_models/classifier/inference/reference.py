"""Vectors of a classifier's training texts, which show how familiar a new text is."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load, save_file
from torch import Tensor
from torch.nn import functional

from headwater_models.classifier.description import PRIVATE

REFERENCE = f"{PRIVATE}/reference.safetensors"
NEIGHBORS = 3
_TEXTS_AT_ONCE = 256

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Reference:
    vectors: Tensor
    """(texts, width), of unit length: a bounded sample of the training texts."""
    held_out: Floats
    """The similarities of on-topic texts that are not among those, in ascending order."""
    held_out_labels: NDArray[np.int64]
    """The position of the model's likeliest label for each of them."""

    @property
    def bytes(self) -> int:
        return self.vectors.nbytes + self.held_out.nbytes + self.held_out_labels.nbytes

    def similarity(self, vectors: Tensor) -> Floats:
        return similarity(vectors, self.vectors)

    def write(self, folder: Path) -> None:
        (folder / PRIVATE).mkdir(exist_ok=True)
        tensors = {
            "vectors": self.vectors.half(),
            "held_out": torch.from_numpy(self.held_out),
            "labels": torch.from_numpy(self.held_out_labels),
        }
        save_file(tensors, folder / REFERENCE)

    @classmethod
    def read(cls, folder: Path) -> "Reference":
        tensors = load((folder / REFERENCE).read_bytes())
        return cls(
            tensors["vectors"].float(), tensors["held_out"].numpy(), tensors["labels"].numpy()
        )


def unit(vectors: Tensor) -> Tensor:
    return functional.normalize(vectors.to("cpu", torch.float32), dim=1)


def similarity(vectors: Tensor, reference: Tensor, *, skip_nearest: bool = False) -> Floats:
    """Each vector's mean cosine to its nearest reference vectors, which have unit length.

    `skip_nearest` is for vectors that are in the reference themselves.
    """
    count = min(NEIGHBORS + skip_nearest, len(reference))
    means = [
        (unit(part) @ reference.T).topk(count).values[:, int(skip_nearest) :].mean(1)
        for part in vectors.split(_TEXTS_AT_ONCE)
    ]
    return torch.cat(means).double().numpy()
