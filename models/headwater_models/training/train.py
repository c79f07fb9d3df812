"""The entry point of training, in one process or several."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import torch

from headwater_models.errors import TrainingError
from headwater_models.supervision import Supervisor
from headwater_models.training.cluster import current_cluster
from headwater_models.training.loop import run
from headwater_models.training.memory import peak_memory, reset_peak_memory
from headwater_models.training.parallel import run_in_processes
from headwater_models.training.plan import History, Plan
from headwater_models.training.task import Task
from headwater_models.training.task_factory import build
from headwater_models.transformer.hardware import choose_device

T = TypeVar("T", bound=Task)


def train(
    task_factory: Callable[[], T], plan: Plan, supervisor: Supervisor, *, name: str = "training"
) -> tuple[T, History]:
    """Build and train a task. It is returned with its best weights, in eval mode, on the device.

    `name` names the run's checkpoint. With several processes each builds its own task, so
    `task_factory` must then be one that `write_factory` can store.
    """
    device, cluster = torch.device(choose_device(plan.device)), current_cluster()
    plan = replace(plan, parts=plan.least_parts)  # the same batches, if fewer processes must do
    with memory_advice():
        if plan.shard or cluster.local_processes(plan.processes) > 1:
            task, history = run_in_processes(task_factory, plan, supervisor, name)
        else:
            reset_peak_memory(device)
            task = build(task_factory, plan).to(device)
            history = run(task, replace(plan, processes=1), supervisor, name)
            cluster.record_memory([peak_memory(device)])
        return task.to(device).eval(), history


@contextmanager
def memory_advice() -> Iterator[None]:
    """Turn a failed allocation into an error that says what to change."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # torch's CPU allocator raises a plain RuntimeError.
        typed = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if not typed and "DefaultCPUAllocator" not in str(error):
            raise
        raise TrainingError(
            "Training ran out of memory. Try a smaller batch_size, shorter texts or a smaller "
            "model, or give the worker more memory.",
            code="out_of_memory",
        ) from error
