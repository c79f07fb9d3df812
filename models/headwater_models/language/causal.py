"""The interface that transformer, LSTM and n-gram left-to-right models share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor

from headwater_models.transformer.network import Cache

UNLIMITED_CONTEXT = 2**20  # of a model whose state does not grow with the text


@dataclass(frozen=True)
class SpecialTokens:
    """The tokens that a model expects around a text."""

    start: int | None
    """The beginning-of-sequence (BOS) token."""
    ends: frozenset[int]
    """The end-of-sequence (EOS) tokens. Generation stops at any of them."""
    separator: tuple[int, ...] = ()
    """Placed between input and output, in a model trained on such pairs."""
    adds_start: bool = False
    """Whether completions add `start` by default, because training did."""
    stop_strings: tuple[bytes, ...] = ()
    """Generation also stops at the token that completes one of these."""


@dataclass
class FixedState:
    """The past of an LSTM or n-gram model. `value` is replaced, never changed in place."""

    value: Any

    def fork(self) -> "FixedState":
        return FixedState(self.value)


Past = Cache | FixedState  # what a model keeps of a sequence; `fork` gives an independent copy


class CausalModel(Protocol):
    """Called with gradients off, perhaps by several threads at once on different pasts."""

    @property
    def special_tokens(self) -> SpecialTokens: ...

    @property
    def context(self) -> int:
        """The most tokens that one sequence may hold."""
        ...

    @property
    def vocabulary_size(self) -> int:
        """The width of `logits`."""
        ...

    def new_past(self) -> Past:
        """The state of an empty sequence."""
        ...

    def forward(
        self, sequences: Sequence[Sequence[int]], pasts: Sequence[Any], keep: Sequence[int]
    ) -> Tensor:
        """Run each sequence after its past, and return the states of its last `keep` tokens.

        Each past is advanced in place; None means an empty past that is not kept. No sequence is
        empty, and `0 <= keep[i] <= len(sequences[i])`. The result is (sum(keep), ...), in order,
        and is the input of `logits`.
        """
        ...

    def logits(self, states: Tensor) -> Tensor:
        """A new (rows, vocabulary) float32 tensor on any device; -inf for an impossible token."""
        ...
