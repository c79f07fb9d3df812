"""Each token's vector: from a layer or a static table, and across windows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from headwater_models.errors import InputError
from headwater_models.inspection.selection import StaticTable
from headwater_models.transformer.kinds import Overflow
from headwater_models.transformer.network import Network
from headwater_models.transformer.tokens import Tokens, apply_overflow


@dataclass(frozen=True)
class StateReader:
    """Maps each sequence to (tokens, width). Calls of equal readers can share a batch."""

    network: Network
    layer: int | StaticTable

    def __call__(self, sequences: Sequence[Tokens]) -> list[Tensor]:
        if isinstance(self.layer, int):
            return self.network.hidden([tokens.segment() for tokens in sequences], self.layer)
        if self.layer == "word_table":
            words = self.network.word_table()
            return [words[tokens.ids].float() for tokens in sequences]
        positions = self.network.position_table()
        if positions is None:
            raise InputError(
                "This model has no position table: it encodes positions inside its attention. "
                "Choose another `layer`, or a model such as `bert` or `gpt2`.",
                code="unsupported_model",
                param="layer",
            )
        return [positions[: len(tokens)].float().clone() for tokens in sequences]


@dataclass(frozen=True)
class Cover:
    """A text's windows, and which window supplies each token's vector."""

    tokens: Tokens
    """The tokens that lie in some window."""
    windows: list[Tokens]
    rows: list[int]
    """For each token, its row in the concatenation of all windows."""
    truncated: bool

    def stitch(self, states: Sequence[Tensor]) -> Tensor:
        return states[0] if len(states) == 1 else torch.cat(list(states))[self.rows]


def cover(tokens: Tokens, limit: int, overflow: Overflow, *, causal: bool, param: str) -> Cover:
    """Where windows overlap, a token is taken from the one that gives it the most context."""
    numbered = replace(tokens, offsets=[(at, at) for at in range(len(tokens))])
    windowed = apply_overflow(numbered, limit, overflow, param=param)
    windows = [[at for at, _ in window.offsets] for window in windowed.windows]
    best: dict[int, tuple[int, int]] = {}  # position -> (context, row)
    row = 0
    for window in windows:
        for offset, at in enumerate(window):
            context = offset if causal else min(offset, len(window) - 1 - offset)
            if at not in best or context > best[at][0]:
                best[at] = context, row + offset
        row += len(window)
    covered = sorted(best)
    return Cover(
        tokens.take(covered),
        [tokens.take(window) for window in windows],
        [best[at][1] for at in covered],
        windowed.truncated,
    )
