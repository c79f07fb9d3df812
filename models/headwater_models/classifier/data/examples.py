"""Labelled texts."""

import hashlib
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headwater_models.duplicates import copy_key
from headwater_models.transformer.kinds import Task

Pair = tuple[str, str | None]
Truth = tuple[str, ...] | float  # a row's labels, or its numeric target
Matrix = NDArray[np.float64]

NO_ROW = 0  # the row number of an example that comes from no data set


@dataclass(frozen=True)
class Examples:
    task: Task
    texts: list[Pair]
    truths: list[Truth]
    rows: list[int]
    """Each example's row number in its data set, counted from 1."""

    def __len__(self) -> int:
        return len(self.texts)

    def __add__(self, other: "Examples") -> "Examples":
        return Examples(
            self.task, self.texts + other.texts, self.truths + other.truths, self.rows + other.rows
        )

    def take(self, chosen: Sequence[int]) -> "Examples":
        taken = Examples(
            self.task,
            [self.texts[at] for at in chosen],
            [self.truths[at] for at in chosen],
            [self.rows[at] for at in chosen],
        )
        for name in vars(self).keys() & {"fingerprints", "keys"}:  # cached, and slow to compute
            vars(taken)[name] = [vars(self)[name][at] for at in chosen]
        return taken

    @cached_property
    def fingerprints(self) -> list[int]:
        return [fingerprint(text) for text in self.texts]

    @cached_property
    def keys(self) -> list[int]:
        """Equal for copies of a text, even if their punctuation or accents differ."""
        return [copy_key(text) for text in self.texts]

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(sorted({label for truth in self.truths for label in labels_of(truth)}))

    def targets(self, labels: Sequence[str]) -> NDArray[Any]:
        """(examples, labels) of booleans, or (examples, 1) of numeric targets."""
        if self.task == "numeric":
            return np.array(self.truths, dtype=np.float64).reshape(-1, 1)
        column = {label: at for at, label in enumerate(labels)}
        targets = np.zeros((len(self), len(labels)), dtype=bool)
        for row, truth in enumerate(self.truths):
            targets[row, [column[label] for label in labels_of(truth) if label in column]] = True
        return targets


def labels_of(truth: Truth) -> tuple[str, ...]:
    return truth if isinstance(truth, tuple) else ()


def fingerprint(text: Pair) -> int:
    """Equal for texts that differ only in case, spacing, Unicode form or the order of a pair.

    Versions store these, so the function may never change.
    """
    sides = sorted(
        " ".join(unicodedata.normalize("NFKC", side).casefold().split())
        for side in text
        if side is not None
    )
    digest = hashlib.blake2b("\n".join(sides).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
