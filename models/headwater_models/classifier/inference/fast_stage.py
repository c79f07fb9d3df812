"""A fast stage: a linear model on words, which answers before the encoder if it is sure."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import load, save_file

from headwater_models.classifier.data.examples import Pair
from headwater_models.classifier.data.word_features import Features, Floats, Vocabulary
from headwater_models.classifier.description import FastRule

FILE = "fast.safetensors"
LONGEST_TEXT = 20_000  # characters. The encoder answers a longer text


@dataclass(frozen=True, eq=False)
class FastStage:
    vocabulary: Vocabulary
    weight: Floats  # (features, labels)
    bias: Floats

    @property
    def bytes(self) -> int:
        return sum(array.nbytes for array in self._arrays().values())

    def scores(self, features: Features) -> Floats:
        """(texts, labels + 1): each label's score, and then the text's familiarity."""
        matrix, familiarity = self.vocabulary.weigh(features)
        return np.column_stack([matrix @ self.weight + self.bias, familiarity])

    def read_texts(self, texts: Sequence[Pair]) -> Floats:
        return self.scores(features_of(texts))

    def rows(self, texts: Sequence[Pair]) -> torch.Tensor:
        return torch.from_numpy(self.read_texts(texts))

    def write(self, folder: Path) -> None:
        save_file(self._arrays(), folder / FILE)

    @classmethod
    def read(cls, folder: Path) -> "FastStage":
        arrays = load((folder / FILE).read_bytes())
        return cls(Vocabulary(arrays["keys"], arrays["idf"]), arrays["weight"], arrays["bias"])

    def _arrays(self) -> dict[str, NDArray[np.generic]]:
        return vars(self.vocabulary) | {"weight": self.weight, "bias": self.bias}


def features_of(texts: Sequence[Pair]) -> Features:
    """A text that is too long gets none, so it is too unfamiliar to be answered."""
    return Features.of([text if len(text) <= LONGEST_TEXT else "" for text, _ in texts])


def margins(scores: Floats) -> Floats:
    """The lead of each text's best label over its second."""
    second, best = np.partition(scores[:, :-1], -2)[:, -2:].T
    return np.asarray(best - second)


def is_answered(rule: FastRule, scores: Floats) -> NDArray[np.bool_]:
    return np.asarray((margins(scores) >= rule.margin) & (scores[:, -1] >= rule.familiarity))


def logits_of(rule: FastRule, scores: Floats) -> Floats:
    return np.asarray(scores[:, :-1] / rule.temperature)
