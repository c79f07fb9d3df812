"""The processes and machines that a job's training runs may use. Imports no torch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Self

from headwater_models.training.plan import Plan


@dataclass(frozen=True)
class Machine:
    """One machine's part in a run. The machine that holds the job has rank 0."""

    plan: Plan
    processes: int
    first_rank: int = 0
    machines: int = 1
    endpoint: str | None = None
    """The rendezvous, as `address:port`, if there are several machines."""


class Guests:
    """The other machines that have agreed to join a run. By default there are none."""

    offers: Sequence[int] = ()
    """How many processes each will run."""

    def start(self, machines: Sequence[Machine]) -> None:
        """Give each its part."""

    def all_present(self) -> bool:
        return True


@dataclass
class Cluster:
    max_processes: int | None = None
    """On this machine."""
    address: str | None = None
    """Where other machines can reach this one. Without it, runs stay on this machine."""
    peak_memory: list[int] | None = None
    """In bytes, for each process of the runs so far."""

    def local_processes(self, wanted: int) -> int:
        return min(wanted, self.max_processes or wanted)

    def invite(
        self, shares: Sequence[int], device: str, heartbeat: Callable[[], None]
    ) -> AbstractContextManager[Guests]:
        """Ask a machine for each of these numbers of processes. Some or all may not come."""
        return nullcontext(Guests())

    def record_memory(self, peaks: list[int]) -> None:
        """A job may have several runs. Those with another number of processes are forgotten."""
        same = self.peak_memory and len(self.peak_memory) == len(peaks)
        self.peak_memory = list(map(max, peaks, self.peak_memory or ())) if same else peaks

    @contextmanager
    def in_use(self) -> Iterator[Self]:
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)


_current: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


def current_cluster() -> Cluster:
    return _current.get() or Cluster()
