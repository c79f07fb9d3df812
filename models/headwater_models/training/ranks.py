"""How a task's code stays in step with the other processes that hold parts of its model.

A sharded layer gathers its weights from every process each time it runs. So all of them must run
the model equally often, even those that have no rows left.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    """The processes among which a model is split. By default this one holds all of it."""

    rank: int = 0
    count: int = 1

    def share(self, items: Sequence[T]) -> Iterator[tuple[T, bool]]:
        """As many items for each process, and whether each counts or is only a repeat."""
        for turn in range(math.ceil(len(items) / self.count)):
            at = turn * self.count + self.rank
            yield items[min(at, len(items) - 1)], at < len(items)

    def sum(self, tensor: Tensor) -> Tensor:
        """Adds up a CPU tensor over the processes, in place."""
        if self.count > 1:
            dist.all_reduce(tensor)
        return tensor

    def each(self, value: float) -> list[float]:
        """Every process's value, in the order of their ranks."""
        if self.count == 1:
            return [value]
        values = torch.zeros(self.count, dtype=torch.float64)
        values[self.rank] = value
        return self.sum(values).tolist()

    def wait(self) -> None:
        """Returns once every process has called it."""
        self.each(0)


def local_part(tensor: Tensor) -> Tensor:
    """This process's rows of a sharded tensor, not copied, or the whole of an ordinary one."""
    return tensor.to_local() if hasattr(tensor, "to_local") else tensor
