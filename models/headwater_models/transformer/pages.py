"""Keys and values of the sequences that are generated together, in pages of one tensor.

A sequence holds only the pages that it has begun, so a long one does not pad the short ones.
"""

from dataclasses import dataclass, field
from threading import Lock

import numpy as np
import torch
from torch import Tensor

PAGE = 32  # tokens


class Pool:
    """Page 0 stays zero, and stands in for the pages that a short sequence lacks."""

    def __init__(self, like: Tensor, needed: int) -> None:
        layers, _, key_heads, _, head_dim = like.shape
        size = needed * 3 // 2 + 4  # on a CPU, a page takes no memory until it is claimed
        # Always fp32, since scores that are rounded to half precision would change the answers.
        shape = (layers, 2, size, key_heads, PAGE, head_dim)
        self.tensor = like.new_empty(shape, dtype=torch.float32)
        self.taken = np.zeros(size, bool)
        self._lock = Lock()
        self.claim(1)

    def claim(self, count: int) -> list[int] | None:
        """The lowest free pages, zeroed. None if there are too few."""
        with self._lock:
            pages: list[int] = np.flatnonzero(~self.taken)[:count].tolist()
            if len(pages) < count:
                return None
            self.taken[pages] = True
        if pages:
            self.tensor.index_fill_(2, torch.tensor(pages, device=self.tensor.device), 0)
        return pages

    def is_oversized(self, more: int) -> bool:
        """Whether most of it would be free even after `more` pages were claimed."""
        return len(self.taken) > 3 * (int(self.taken.sum()) + more) + 8


@dataclass(eq=False)
class Pages:
    """One sequence's pages, in order. They are released when it is no longer referred to."""

    pool: Pool
    numbers: list[int] = field(default_factory=list)

    def __del__(self) -> None:
        self.pool.taken[self.numbers] = False

    def pieces(self, length: int) -> list[Tensor]:
        """Views of the first `length` tokens, each (layers, 2, key_heads, tokens, head_dim)."""
        starts = zip(self.numbers, range(0, length, PAGE), strict=False)
        return [self.pool.tensor[:, :, page, :, : length - start] for page, start in starts]

    def fill(self, entries: Tensor) -> None:
        for at, piece in enumerate(self.pieces(entries.shape[3])):
            piece.copy_(entries[:, :, :, at * PAGE : (at + 1) * PAGE])
