"""Whether training fits in memory, and how much of it a process has used."""

import os
import re
import resource
import sys
from contextlib import suppress
from pathlib import Path

import torch

from headwater_models.errors import TrainingError
from headwater_models.training.cluster import current_cluster


def memory_bytes(limit: Path = Path("/sys/fs/cgroup/memory.max")) -> int:
    """The machine's memory, or a container's limit if that is less."""
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    allowed = limit.read_text().strip() if limit.exists() else "max"
    return machine if allowed == "max" else min(machine, int(allowed))


def check_memory(weights: int, processes: int, device: str, shard: bool = False) -> None:
    """Fail early: Linux would grant the memory, and then kill the worker for using it."""
    cluster = current_cluster()
    own = cluster.local_processes(processes)
    copies = own if not shard else own / processes if cluster.address else 1
    needed = 16 * weights * copies  # a weight, its gradient and Adam's two moments
    if device == "cpu" and needed > (capacity := memory_bytes()):
        remedy = "fewer processes or `shard: true`" if copies > 1 else "shard it among machines"
        raise TrainingError(
            f"Training {weights:,} weights needs over {needed / 1e9:.1f} GB, and the worker has "
            f"{capacity / 1e9:.1f} GB. Choose a smaller model, or {remedy}.",
            code="out_of_memory",
        )


def peak_memory(device: torch.device) -> int:
    """The most bytes that this process has had resident or, on a GPU, allocated there."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    # Unlike getrusage's figure, this one can be reset, and does not start at the parent's size.
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text()):
            return 1024 * int(found[1])
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def reset_peak_memory(device: torch.device) -> None:
    """So that a worker's earlier jobs do not count. Only Linux can do this for main memory."""
    if device.type == "cuda":
        torch.cuda.init()
        torch.cuda.reset_peak_memory_stats(device)
    else:
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")
