"""Pauses a running batch between two of torch's operators, so that a short one can overtake it."""

import threading
from collections.abc import Callable, Iterable
from typing import Any

from torch.overrides import TorchFunctionMode

from headwater.engine.threads import BatchFunction

# A paused batch may hold a lock that the other needs, so it goes on after this time.
_LONGEST_PAUSE_SECONDS = 2


def pausable(function: BatchFunction, may_run: threading.Event) -> BatchFunction:
    def run(items: list[Any]) -> Iterable[Any]:
        with _Pausing(may_run):  # a mode holds only for the thread that enters it
            return list(function(items))

    return run


class _Pausing(TorchFunctionMode):
    def __init__(self, may_run: threading.Event) -> None:
        self._may_run = may_run

    def __torch_function__(
        self, operator: Callable[..., Any], types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        if not self._may_run.is_set() and not self._may_run.wait(_LONGEST_PAUSE_SECONDS):
            self._may_run.set()
        return operator(*args, **(kwargs or {}))
