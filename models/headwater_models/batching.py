"""Batches of bounded size, for work that needs no gradients."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")


def chunk_by_cost(
    items: Iterable[Item], cost: Callable[[Item], int], limit: int
) -> Iterator[list[Item]]:
    """Consecutive items, in lists that each end as soon as their total cost reaches `limit`."""
    chunk: list[Item] = []
    total = 0
    for item in items:
        chunk.append(item)
        total += cost(item)
        if total >= limit:
            yield chunk
            chunk, total = [], 0
    if chunk:
        yield chunk


def batches(lengths: Sequence[int], tokens: int) -> Iterator[list[int]]:
    """Indices, longest first, in batches of at most `tokens` padded. A longer item is alone."""
    order = sorted(range(len(lengths)), key=lambda at: -lengths[at])
    start = 0
    while start < len(order):
        stop = start + max(1, tokens // max(1, lengths[order[start]]))
        yield order[start:stop]
        start = stop
