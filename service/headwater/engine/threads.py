"""Which thread work runs on, and with how many cores.

Each thread that runs a parallel torch operator gets an OpenMP thread pool, and keeps it until it
ends. Once those pools have more threads than there are cores, GNU OpenMP sleeps between operators
instead of spinning, which makes one sentence's pass 50% slower. So only the model thread has one.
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
    """The cost of tokenizing these texts or pairs, in characters."""
    parts = (part for text in texts for part in ([text] if isinstance(text, str) else text))
    return sum(len(part) + _CALL_CHARACTERS for part in parts if part is not None)


async def off_loop(characters: int, function: Callable[..., Result], *arguments: Any) -> Result:
    """Call `function`, on another thread if `characters` is enough to stall the event loop."""
    if characters <= INLINE_CHARACTERS:
        return function(*arguments)
    return await asyncio.to_thread(function, *arguments)


def use_one_thread() -> None:
    """Run torch serially in this thread and in new ones, unless they call `use_threads`."""
    torch.set_num_threads(1)


def use_threads(threads: int) -> None:
    """Run torch on `threads` cores in this thread only, with gradients off."""
    usual = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    # That also changed the default for new threads. A call from another thread resets only that.
    undo = Thread(target=torch.set_num_threads, args=[usual])
    undo.start()
    undo.join()


def run_with_threads(threads: int, function: Callable[[], Result]) -> Result:
    """Run `function` on `threads` cores, in a temporary thread whose OpenMP pool ends with it."""
    with ThreadPoolExecutor(1, "loading", use_threads, (threads,)) as thread:
        return thread.submit(function).result()
