"""Whether training fits in memory."""

import os
from pathlib import Path

import torch

from headwater_models.errors import TrainingError


def is_out_of_memory(error: Exception) -> bool:
    # The CPU allocator raises a plain RuntimeError.
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error)
    )


def memory_bytes(limit: Path = Path("/sys/fs/cgroup/memory.max")) -> int:
    """The machine's memory, or a container's limit if that is less."""
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    allowed = limit.read_text().strip() if limit.exists() else "max"
    return machine if allowed == "max" else min(machine, int(allowed))


def check_room(weights: int, processes: int, device: str) -> None:
    """Refuse what cannot fit: Linux would grant the memory, and kill the worker for using it."""
    needed = 16 * weights * processes  # a weight, its gradient and Adam's two moments
    if device == "cpu" and needed > (room := memory_bytes()):
        raise TrainingError(
            f"Training {weights:,} weights needs over {needed / 1e9:.1f} GB, and the worker has "
            f"{room / 1e9:.1f} GB. Choose a smaller model or fewer processes.",
            code="out_of_memory",
        )
