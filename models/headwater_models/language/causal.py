"""What next-token, scoring, ranking and generation need of a left-to-right model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

from torch import Tensor


@dataclass(frozen=True)
class Framing:
    """The tokens that a model expects around a text."""

    start: int | None
    """Begins a document."""
    ends: frozenset[int]
    """Any of these ends a document, and so a generation."""
    separator: tuple[int, ...] = ()
    """Stands between input and output, in a model trained on such pairs."""
    expects_start: bool = False
    """Every document began with `start` in training, so a completion's prompt should too."""


class Past(Protocol):
    """What a model keeps of the tokens that it has read: keys and values, a state, a history."""

    def fork(self) -> Self:
        """A copy. Reading on from one leaves the other as it was."""
        ...


class CausalModel(Protocol):
    """Called on one thread, with gradients off."""

    @property
    def framing(self) -> Framing: ...

    @property
    def context(self) -> int:
        """The most tokens that one sequence may hold."""
        ...

    @property
    def vocabulary_size(self) -> int:
        """The width of `logits`."""
        ...

    def begin(self) -> Past:
        """The past of a sequence of which nothing has been read."""
        ...

    def read(
        self, sequences: Sequence[Sequence[int]], pasts: Sequence[Any], keep: Sequence[int]
    ) -> Tensor:
        """Read each sequence after its past, and return the states of its last `keep` tokens.

        A past comes from `begin` and is advanced in place; None stands for an empty one that
        nobody will need again. No sequence is empty, and `0 <= keep[i] <= len(sequences[i])`.
        The result is (sum(keep), ...), in order: small rows of any type that `logits` accepts.
        """
        ...

    def logits(self, states: Tensor) -> Tensor:
        """(rows, vocabulary) new float32 scores of the next token; -inf for an impossible one."""
        ...
