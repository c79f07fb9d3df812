"""How inference uses a machine's cores: all on one batch, or a stream on each part of it.

Threads that share a small matrix product spend much of their time waiting for one another. A
stream is a thread that runs its own part of a batch through the whole model, with no such waits.
"""

import heapq
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Lock
from typing import TypeVar

import torch

Result = TypeVar("Result")

WIDEST_STREAMED = 768
"""The products of a wider model are large enough to keep all cores busy."""
WIDEST_SMALL = 512
"""A model up to this width has little work for each token, and few weights."""

# Streams share the GIL, and each holds it for 1 to 2% of its time.
_MOST_STREAMS = 32
# One core nears its full rate on this many rows. More would make short requests wait longer.
_TOKENS_PER_CORE = 512
_FEWEST_BATCH_TOKENS, _MOST_BATCH_TOKENS = 1024, 16_384
# Each stream reads all the weights, which takes longer than the arithmetic on fewer tokens.
_FEWEST_STREAM_TOKENS = 64
# Streams wait for the longest part, so uneven parts lose more than splitting gains.
_LEAST_BALANCE = 0.9

_default_threads = Lock()


@dataclass(frozen=True)
class Plan:
    threads: int
    """For a batch that is not split."""
    streams: int
    stream_threads: int
    batch_tokens: int

    def split(self, costs: Sequence[int]) -> list[list[int]]:
        """The indices of each stream's items, or of all in one part if splitting would not pay."""
        whole, share = [list(range(len(costs)))], sum(costs) / self.streams
        if self.streams == 1 or share < _FEWEST_STREAM_TOKENS:
            return whole
        parts: list[tuple[int, list[int]]] = [(0, []) for _ in range(self.streams)]
        for index in sorted(whole[0], key=lambda at: -costs[at]):
            tokens, indices = parts[0]  # the part with the fewest tokens
            heapq.heapreplace(parts, (tokens + costs[index], [*indices, index]))
        balanced = share >= _LEAST_BALANCE * max(tokens for tokens, _ in parts)
        return [indices for _, indices in parts if indices] if balanced else whole


def plan_for(
    cores: int, device: str = "cpu", batch_tokens: int | None = None, *, small: bool = False
) -> Plan:
    """The plan for this many usable cores. `batch_tokens` overrides its budget.

    A `small` encoder gets batches of twice the tokens, which still end sooner than other models'.
    """
    if device != "cpu":
        return Plan(cores, 1, cores, batch_tokens or _MOST_BATCH_TOKENS)
    stream_threads = -(-cores // _MOST_STREAMS)
    budget = min(cores * _TOKENS_PER_CORE, _MOST_BATCH_TOKENS) * (2 if small else 1)
    budget = max(budget, _FEWEST_BATCH_TOKENS)
    return Plan(cores, cores // stream_threads, stream_threads, batch_tokens or budget)


def use_threads(threads: int) -> None:
    """Run torch on `threads` cores in this thread only, with gradients off."""
    torch.set_grad_enabled(False)
    # Setting the number also changes the default for new threads, which another thread restores.
    with _default_threads, ThreadPoolExecutor(1) as other:
        default = other.submit(torch.get_num_threads).result()
        torch.get_num_threads()  # a thread's first call applies the default, so make it now
        torch.set_num_threads(threads)
        other.submit(torch.set_num_threads, default).result()


def run_with_threads(threads: int, function: Callable[[], Result]) -> Result:
    """Run `function` on `threads` cores, in a temporary thread whose OpenMP pool ends with it."""
    with ThreadPoolExecutor(1, "temporary", use_threads, (threads,)) as thread:
        return thread.submit(function).result()
