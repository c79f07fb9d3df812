"""Whether training fits in memory."""

import os
from pathlib import Path

from headwater_models.errors import TrainingError


def memory_bytes(limit: Path = Path("/sys/fs/cgroup/memory.max")) -> int:
    """The machine's memory, or a container's limit if that is less."""
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    allowed = limit.read_text().strip() if limit.exists() else "max"
    return machine if allowed == "max" else min(machine, int(allowed))


def check_memory(weights: int, processes: int, device: str) -> None:
    """Fail early: Linux would grant the memory, and then kill the worker for using it."""
    needed = 16 * weights * processes  # a weight, its gradient and Adam's two moments
    if device == "cpu" and needed > (capacity := memory_bytes()):
        raise TrainingError(
            f"Training {weights:,} weights needs over {needed / 1e9:.1f} GB, and the worker has "
            f"{capacity / 1e9:.1f} GB. Choose a smaller model or fewer processes.",
            code="out_of_memory",
        )
