"""The batches of each step. They are derived from the seed, so checkpoints omit them."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from headwater_models.training.plan import Plan

POOL = 50  # batches sorted by length together: little padding, yet new batches each epoch


def epoch_batches(lengths: Sequence[int], plan: Plan, epoch: int) -> list[list[int]]:
    """Every row once, in batches of similar length whose sizes differ by one at most."""
    random = np.random.default_rng([plan.seed, epoch])
    sizes = np.asarray(lengths)
    order = random.permutation(len(sizes))
    count = plan.steps_per_epoch(len(sizes))
    edges = np.arange(count + 1) * len(sizes) // count
    for first in range(0, count, POOL):
        pool = order[edges[first] : edges[min(first + POOL, count)]]
        pool[:] = pool[np.argsort(sizes[pool], kind="stable")]
    return [order[edges[i] : edges[i + 1]].tolist() for i in random.permutation(count)]


def batches_from(step: int, lengths: Sequence[int], plan: Plan) -> Iterator[list[int]]:
    """The batches of `step` and of every later step."""
    epoch, done = divmod(step, plan.steps_per_epoch(len(lengths)))
    while True:
        yield from epoch_batches(lengths, plan, epoch)[done:]
        epoch, done = epoch + 1, 0


def cut(rows: list[int], lengths: Sequence[int], plan: Plan) -> list[list[int]]:
    """Split a batch into micro-batches, of two rows or more where possible, for batch norm."""
    least = min(plan.least_parts, len(rows) // 2)
    padded = len(rows) * max(lengths[row] for row in rows)
    count = min(len(rows), max(1, least, math.ceil(padded / plan.part_tokens)))
    return [part.tolist() for part in np.array_split(rows, count)]


def part_seed(plan: Plan, step: int, part: int) -> int:
    return int(np.random.SeedSequence([plan.seed, step, part]).generate_state(1)[0])
