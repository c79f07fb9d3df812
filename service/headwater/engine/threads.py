"""Which thread work runs on, and with how many cores.

The API keeps one team of OpenMP threads alive, the model thread's. Every thread that runs a
parallel operator gets a team, and keeps it for life. Once the teams have more threads than there
are cores, GNU OpenMP sleeps between operators instead of spinning, and the waking adds half as much
again to one sentence's pass.
"""

import asyncio
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import Thread
from typing import Any, TypeVar

import torch

Result = TypeVar("Result")

# Below this, handing text to another thread takes longer than the work on it.
INLINE_CHARACTERS = 2000
_CALL_CHARACTERS = 20


def work_of(texts: Iterable[str | tuple[str, str | None]]) -> int:
    """What it takes to tokenize these texts or pairs, in characters."""
    parts = (part for text in texts for part in ([text] if isinstance(text, str) else text))
    return sum(len(part) + _CALL_CHARACTERS for part in parts if part is not None)


async def off_loop(characters: int, function: Callable[..., Result], *arguments: Any) -> Result:
    """Do work on so much text without holding up the event loop."""
    if characters <= INLINE_CHARACTERS:
        return function(*arguments)
    return await asyncio.to_thread(function, *arguments)


def use_one_thread() -> None:
    """This thread and any new one run torch serially, unless they `take_cores`."""
    torch.set_num_threads(1)


def use_threads(threads: int) -> None:
    """Make this thread alone run torch on so many cores, with gradients off."""
    usual = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    # That call also set what new threads start with. Another thread's call undoes only this part.
    undo = Thread(target=torch.set_num_threads, args=[usual])
    undo.start()
    undo.join()


def run_with_threads(threads: int, function: Callable[[], Result]) -> Result:
    """Run `function` on so many cores, in a thread that then ends and takes its team with it."""
    with ThreadPoolExecutor(1, "loading", use_threads, (threads,)) as thread:
        return thread.submit(function).result()
