"""Shares a few cores between API keys' long tasks, each of which has a thread of its own."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from headwater.storage.callers import current_caller

TURN_SECONDS = 0.1


@dataclass(eq=False)
class Turn:
    key: str
    check_cancelled: Callable[[], None]
    began: float | None = None
    """None while it has no core."""


class CoreTurns:
    """Keys take equal turns. One key's tasks keep their order, and do not interrupt each other."""

    def __init__(self, cores: int) -> None:
        self._free = cores
        self._waiting: list[Turn] = []
        self._last_turns: dict[str, float] = {}
        self._changed = threading.Condition()

    def take(self, check_cancelled: Callable[[], None]) -> Turn:
        """Wait for a core. Call `share` often while using it, and `release` at the end."""
        turn = Turn(current_caller.get().name, check_cancelled)
        with self._changed:
            self._waiting.append(turn)
            self._wait(turn)
        return turn

    def share(self, turn: Turn) -> None:
        """If its time is up and another key is waiting, give up the core and wait for one again."""
        if turn.began is None or time.monotonic() - turn.began < TURN_SECONDS:
            return
        with self._changed:
            if any(other.key != turn.key for other in self._waiting):
                self.release(turn)
                self._waiting.insert(0, turn)
                self._wait(turn)

    def release(self, turn: Turn) -> None:
        with self._changed:
            if turn.began is not None:
                turn.began = None
                self._free += 1
                self._changed.notify_all()

    def _wait(self, turn: Turn) -> None:
        try:
            while not (self._free and turn is min(self._waiting, key=self._last_turn)):
                self._changed.wait(TURN_SECONDS)
                turn.check_cancelled()
            self._free -= 1
            turn.began = self._last_turns[turn.key] = time.monotonic()
        finally:
            self._waiting.remove(turn)
            self._changed.notify_all()

    def _last_turn(self, turn: Turn) -> float:
        return self._last_turns.get(turn.key, 0)
