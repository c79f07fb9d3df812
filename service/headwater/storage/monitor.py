"""Health checks of the database and the file store, with a circuit breaker for one that hangs."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Problem:
    cause: str
    """For the log and for start-up errors. It may name hosts and roles, but no secret."""
    timed_out: bool = False


class Monitor:
    """Runs `probe` periodically. Calls to a dependency fail at once while it is `hung`.

    A frozen server still accepts connections, so only a timeout reveals it. Timing a trivial probe
    lets that timeout be short, while real calls may take as long as they need.
    """

    def __init__(self, name: str, probe: Callable[[], Problem | None], interval: float) -> None:
        self._name = name
        self._probe = probe
        self._interval = interval
        self.problem: Problem | None = None
        self.timeouts = 0

    @property
    def hung(self) -> bool:
        problem = self.problem
        return problem is not None and problem.timed_out

    def check(self) -> None:
        problem = self._probe()
        if problem and not self.problem:
            log.warning("The %s is unavailable", self._name, extra={"cause": problem.cause})
        elif self.problem and not problem:
            log.warning("The %s is available again", self._name)
        self.problem = problem
        self.timeouts += self.hung

    def run(self, stop: threading.Event) -> None:
        # While it hangs a probe is always waiting, so its recovery is noticed at once.
        while not stop.wait(0.01 if self.hung else self._interval):
            self.check()
