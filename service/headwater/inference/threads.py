"""Keeps one team of OpenMP threads alive in the API, which is the model thread's.

Every thread that runs a parallel operator gets a team, and keeps it for life. Once the teams have
more threads than there are cores, GNU OpenMP sleeps between operators instead of spinning, and the
waking adds half as much again to one sentence's pass.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Thread
from typing import TypeVar

import torch

Result = TypeVar("Result")


def leave_cores() -> None:
    """This thread and any new one run torch serially, unless they `take_cores`."""
    torch.set_num_threads(1)


def take_cores(threads: int) -> None:
    """Make this thread alone run torch on so many cores, with gradients off."""
    usual = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    # That call also set what new threads start with. Another thread's call undoes only this part.
    undo = Thread(target=torch.set_num_threads, args=[usual])
    undo.start()
    undo.join()


def borrow_cores(threads: int, function: Callable[[], Result]) -> Result:
    """Run `function` on so many cores, in a thread that then ends and takes its team with it."""
    with ThreadPoolExecutor(1, "loading", take_cores, (threads,)) as thread:
        return thread.submit(function).result()
