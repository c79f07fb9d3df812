"""The key-value cache of one sequence."""

import torch
from torch import Tensor

_GROWTH = 64
_MAX_SHARED_PIECES = 4


class KeyValueCache:
    """Read-only pieces shared with parent caches, followed by this cache's own buffer.

    Entries are never overwritten, so forks share their common prefix without copying it.
    """

    def __init__(self, shared: tuple[Tensor, ...] = ()) -> None:
        self._shared = shared  # each (layers, 2, key_heads, tokens, head_dim)
        self._own: Tensor | None = None
        self._used = 0
        self.length = sum(piece.shape[3] for piece in shared)

    @property
    def nbytes(self) -> int:
        """The memory that this cache keeps alive, including shared pieces."""
        pieces = self._shared if self._own is None else (*self._shared, self._own)
        return sum(piece.untyped_storage().nbytes() for piece in pieces)

    def fork(self, length: int | None = None) -> "KeyValueCache":
        left = self.length if length is None else length
        if not 0 <= left <= self.length:
            raise ValueError(f"Cannot keep {left} of {self.length} cached tokens.")
        own = () if self._own is None else (self._own[:, :, :, : self._used],)
        pieces = []
        for piece in (*self._shared, *own):
            if left:
                pieces.append(piece[:, :, :, :left])
                left -= pieces[-1].shape[3]
        if len(pieces) > _MAX_SHARED_PIECES:
            pieces = [torch.cat(pieces, dim=3)]
        return KeyValueCache(tuple(pieces))

    def stage(self, layer: int, layers: int, keys: Tensor, values: Tensor) -> Tensor:
        """Append (1, key_heads, tokens, head_dim); return all of the layer's keys and values."""
        _, heads, count, head_dim = keys.shape
        if self._own is None:
            # Most forks append only once, so allocate exactly what is needed.
            self._own = keys.new_empty(layers, 2, heads, count, head_dim)
        elif self._used + count > self._own.shape[3]:
            # A second append means generation: concatenate once now, not at every step.
            spare = max(_GROWTH, self.length // 4)
            extra = keys.new_empty(layers, 2, heads, count + spare, head_dim)
            self._own = torch.cat([*self._shared, self._own[:, :, :, : self._used], extra], dim=3)
            self._shared, self._used = (), self.length
        own = self._own[layer, :, :, : self._used + count]
        own[:1, :, self._used :] = keys
        own[1:, :, self._used :] = values
        if not self._shared:
            return own
        return torch.cat([*(piece[layer] for piece in self._shared), own], dim=2)

    def commit(self, count: int) -> None:
        """Keep the staged tokens. A failed pass skips this, so it can be retried."""
        self._used += count
        self.length += count
