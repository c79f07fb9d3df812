"""Runs the check of a training or evaluation request, which reads its data, on a thread."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from anyio import CapacityLimiter, to_thread

from headwater.storage.store import Storage

Spec = TypeVar("Spec")

LARGE_ROWS = 20_000
# A check holds the interpreter's lock, so several at once would slow every other request.
_LARGE_CHECKS = CapacityLimiter(1)


async def run_check(
    check: Callable[[], Spec], storage: Storage, datasets: Iterable[str | None]
) -> Spec:
    """Checks of large data take turns, and wait without a thread. Small ones pass them."""

    def rows() -> int:
        return sum(storage.datasets.get(id).description["rows"] for id in datasets if id)

    large = await to_thread.run_sync(rows) > LARGE_ROWS
    return await to_thread.run_sync(check, limiter=_LARGE_CHECKS if large else None)
