"""Attention for one new token of each of many sequences, in one pass over their pages."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from headwater_models.transformer.cache import KeyValueCache
from headwater_models.transformer.pages import PAGE, Pages, Pool


class PagedAttention:
    """Scores every page against its owner's query, and takes the softmax by sequence."""

    def __init__(self, caches: Sequence[KeyValueCache], rows: int, heads: int) -> None:
        """`rows` counts the batch's padding too."""
        pool, held = _place(caches)
        used = max(map(max, held)) + 1
        table = np.zeros((rows, max(map(len, held))), np.int64)  # each row's pages, then page 0
        owner, place, filled = np.zeros((3, used), np.int64)
        for row, (cache, pages) in enumerate(zip(caches, held, strict=True)):
            table[row, : len(pages)] = pages
            owner[pages], place[pages] = row, range(len(pages))
            filled[pages] = cache.length + 1 - PAGE * place[pages]
        # Scores have a row for each (page, head). The softmax has one for each (row, head, place).
        head, key_heads = np.arange(heads), pool.tensor.shape[3]
        by_sequence = table[:, None] * heads + head[:, None]
        by_page = (owner[:, None] * heads + head) * table.shape[1] + place[:, None]
        # Not -inf, so that a row of padding gives no NaN.
        mask = np.where(np.arange(PAGE) < filled.repeat(key_heads)[:, None, None], 0, -1e30)
        newest = [(pages[-1], c.length % PAGE) for c, pages in zip(caches, held, strict=True)]

        def moved(array: np.typing.ArrayLike) -> Tensor:
            return torch.from_numpy(np.asarray(array)).to(pool.tensor.device)

        self._table, self._owner, self._newest = moved(table), moved(owner), (*moved(newest).T,)
        self._by_sequence, self._by_page = moved(by_sequence.ravel()), moved(by_page.ravel())
        self._mask = moved(mask.astype(np.float32))
        self._slots = pool.tensor.permute(0, 2, 4, 1, 3, 5)  # (layers, page, token, 2, ...)
        self._pages = pool.tensor[:, :, :used].flatten(2, 3)

    def __call__(self, q: Tensor, kv: Tensor, layer: int) -> Tensor:
        rows, heads, head_dim = q.shape
        count = len(self._newest[0])
        self._slots[layer].index_put_(self._newest, kv[:count].view(count, 2, -1, head_dim).float())
        keys, values = self._pages[layer].unbind()  # (pages × key_heads, PAGE, head_dim)
        queries = q.float().index_select(0, self._owner).view(len(keys), -1, head_dim)
        scores = torch.baddbmm(self._mask, queries, keys.mT, alpha=head_dim**-0.5)
        gathered = scores.view(-1, PAGE).index_select(0, self._by_sequence)
        weights = gathered.view(rows * heads, -1).softmax(-1).view(-1, PAGE)
        parts = torch.bmm(weights.index_select(0, self._by_page).view_as(scores), values)
        return F.embedding_bag(self._table, parts.view(-1, heads * head_dim), mode="sum").to(
            q.dtype
        )


def _place(caches: Sequence[KeyValueCache]) -> tuple[Pool, list[list[int]]]:
    """Bring the caches into one pool, with room for a token each. Returns each one's pages.

    Only these caches move, so another thread may run other sequences of the same pool.
    """
    needs = [cache.length // PAGE + 1 for cache in caches]
    pools = Counter(cache.pages.pool for cache in caches if cache.pages)
    pool = max(pools, key=pools.__getitem__, default=None)
    missing = sum(needs) - sum(
        len(c.pages.numbers) for c in caches if c.pages and c.pages.pool is pool
    )
    claimed = None if pool is None or pool.is_oversized(missing) else pool.claim(missing)
    if pool is None or claimed is None:
        pool = Pool(caches[0].empty, sum(needs))
        claimed = pool.claim(sum(needs))
    free, held = iter(claimed or ()), []
    for cache, need in zip(caches, needs, strict=True):
        pages = cache.pages if cache.pages and cache.pages.pool is pool else Pages(pool)
        pages.numbers += islice(free, need - len(pages.numbers))
        if pages is not cache.pages:
            cache.move_to(pages)
        held.append(pages.numbers)
    return pool, held
