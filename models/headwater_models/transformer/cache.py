"""The key-value cache of one sequence."""

from collections.abc import Callable

import torch
from torch import Tensor

from headwater_models.transformer.pages import Pages

_GROWTH = 64
_MAX_SHARED_PIECES = 4

# Stores a layer's (tokens, 2 × key_heads, head_dim), and returns all its keys and all its values.
Append = Callable[[int, Tensor], tuple[Tensor, ...]]


class KeyValueCache:
    """Read-only pieces shared with parent caches, followed by this cache's own buffer.

    Entries are never overwritten, so forks share their common prefix without copying it. While the
    sequence is generated beside others, its entries are all in `pages` instead.
    """

    def __init__(self, *shared: Tensor) -> None:
        """Each piece is (layers, 2, key_heads, tokens, head_dim). Only the first may be empty."""
        self._shared = shared
        self._own = self.empty = self._buffer(0)
        self._used = 0
        self.length = sum(piece.shape[3] for piece in shared)
        self.pages: Pages | None = None
        self.growing = False
        """Whether many appends are expected. Most forks append only once."""

    @property
    def nbytes(self) -> int:
        """The memory that this cache keeps alive, including shared pieces."""
        return sum(piece.untyped_storage().nbytes() for piece in (*self._shared, self._own))

    def fork(self, length: int | None = None) -> "KeyValueCache":
        left = self.length if length is None else length
        if not 0 <= left <= self.length:
            raise ValueError(f"Cannot keep {left} of {self.length} cached tokens.")
        pieces = []
        for piece in self.pieces():
            if left and piece.shape[3]:
                pieces.append(piece[:, :, :, :left])
                left -= pieces[-1].shape[3]
        if len(pieces) > _MAX_SHARED_PIECES or self.pages:  # pages are reused once released
            pieces = [torch.cat([self.empty, *pieces], dim=3).to(self.empty.dtype)]
        return KeyValueCache(*pieces or [self.empty])

    def pieces(self) -> list[Tensor]:
        if self.pages:
            return self.pages.pieces(self.length)
        return [*self._shared, self._own[:, :, :, : self._used]]

    def move_to(self, pages: Pages) -> None:
        pages.fill(torch.cat(self.pieces(), dim=3))
        self.pages, self._shared, self._own = pages, (self.empty,), self.empty

    def stage(self, count: int) -> Append:
        """Make room for `count` tokens, which each layer then appends."""
        if self._used + count > self._own.shape[3]:
            if self.growing:  # concatenate once now, not at every step
                extra = self._buffer(count + max(_GROWTH, self.length // 4))
                self._own = torch.cat([*self.pieces(), extra], dim=3).to(extra.dtype)
                self.pages, self._shared, self._used = None, (self.empty,), self.length
            else:
                self._own = self._buffer(count)
        own = self._own[:, :, :, : self._used + count]
        shared = [piece for piece in self._shared if piece.shape[3]]
        # Views of all layers at once, since making each costs as much as a small operator.
        new = own[:, :, :, self._used :].flatten(1, 2).transpose(1, 2).unbind()
        keys, values = own[:, :1].unbind(), own[:, 1:].unbind()

        def append(layer: int, kv: Tensor) -> tuple[Tensor, ...]:
            new[layer].copy_(kv)
            if not shared:
                return keys[layer], values[layer]
            return torch.cat([piece[layer] for piece in (*shared, own)], dim=2).chunk(2)

        return append

    def commit(self, count: int) -> None:
        """Keep the staged tokens. A failed pass skips this, so it can be retried."""
        self._used += count
        self.length += count
        self.growing = True

    def _buffer(self, tokens: int) -> Tensor:
        layers, _, heads, _, head_dim = self._shared[0].shape
        return self._shared[0].new_empty(layers, 2, heads, tokens, head_dim)
