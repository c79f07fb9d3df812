"""Runs the training loop in several processes, and starts them again if one dies.

The ranks and their launcher communicate through a private folder (see `rank_messages`).
"""

import json
import logging
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import TypeVar

import torch
from pydantic import TypeAdapter
from safetensors.torch import load_file

from headwater_models.errors import TrainingError
from headwater_models.supervision import Supervisor
from headwater_models.training import rank_messages
from headwater_models.training.cluster import Cluster, Guests, Machine, current_cluster
from headwater_models.training.plan import History, Plan
from headwater_models.training.task import Task
from headwater_models.training.task_factory import build, write_factory
from headwater_models.training.torchrun import check_gpus, interface_of, rendezvous, torchrun
from headwater_models.transformer.hardware import choose_device
from headwater_models.transformer.memory import release_free_memory

POLL_SECONDS = 0.1
MAX_DEATHS = 3  # with no new checkpoint between them
log = logging.getLogger(__name__)
T = TypeVar("T", bound=Task)


def run_in_processes(
    task_factory: Callable[[], T], plan: Plan, supervisor: Supervisor, name: str
) -> tuple[T, History]:
    """The task with its best weights, on the CPU, and the history of the run."""
    cluster, deaths = current_cluster(), 0
    plan = replace(plan, device=torch.device(choose_device(plan.device)).type)
    check_gpus(cluster.local_processes(plan.processes), plan.device)
    while deaths < MAX_DEATHS:
        with _private_folder() as folder:
            _write_inputs(task_factory, plan, supervisor.load(name), folder)
            saved = _run_once(folder, plan, cluster, supervisor, name)
            if error := _failure(folder):
                raise error
            if (file := folder / rank_messages.OUTCOME).exists():
                outcome = TypeAdapter(rank_messages.Outcome).validate_json(file.read_bytes())
                cluster.record_memory(outcome.peak_memory)
                return _trained(task_factory, plan, folder / rank_messages.WEIGHTS), outcome.history
        deaths = 1 if saved else deaths + 1
        log.warning("A training process ended unexpectedly", extra={"deaths": deaths})
    advice = "more processes" if plan.shard else "`shard: true`, or fewer processes"
    raise TrainingError(
        f"A training process ended unexpectedly {MAX_DEATHS} times, and the worker's log says how. "
        f"If it was killed, memory ran out: try a smaller batch_size, or {advice}.",
        code="process_failed",
    )


def join_run(machine: Machine, address: str, heartbeat: Callable[[], None]) -> None:
    """Run some ranks of another machine's run, which also decides what follows if one dies."""
    with _private_folder() as folder:
        with torchrun(folder, machine, address) as process:
            while process.poll() is None:
                heartbeat()
                time.sleep(POLL_SECONDS)
        if (error := _failure(folder)) and error.code == "out_of_memory":
            raise error  # any other failure is also rank 0's


@contextmanager
def _private_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="headwater-ranks-", ignore_cleanup_errors=True) as name:
        yield Path(name)


def _write_inputs(
    task_factory: Callable[[], Task], plan: Plan, checkpoint: Path | None, folder: Path
) -> None:
    (folder / rank_messages.FACTORY).mkdir()
    write_factory(task_factory, folder / rank_messages.FACTORY)
    if checkpoint:
        shutil.copytree(checkpoint, folder / rank_messages.RESUME)
    if plan.shard:
        from headwater_models.training.sharding import write_start

        write_start(build(task_factory, plan), folder / rank_messages.START)
        release_free_memory()


def _run_once(
    folder: Path, plan: Plan, cluster: Cluster, supervisor: Supervisor, name: str
) -> bool:
    """Returns when the ranks have ended, with whether they saved a checkpoint."""
    saved = False
    with (
        _machines(plan, cluster, partial(supervisor.report, 0.0)) as (machine, guests),
        torchrun(folder, machine, cluster.address) as process,
    ):
        # Guests leave a moment before this machine's ranks at the end of a run.
        while process.poll() is None and (
            guests.all_present() or (folder / rank_messages.OUTCOME).exists()
        ):
            saved |= rank_messages.forward(folder, supervisor, name)
            time.sleep(POLL_SECONDS)
    return saved


@contextmanager
def _machines(
    plan: Plan, cluster: Cluster, heartbeat: Callable[[], None]
) -> Iterator[tuple[Machine, Guests]]:
    """This machine's part in the run. A sharded run asks others for the processes that it lacks."""
    own, guests, endpoint = cluster.local_processes(plan.processes), Guests(), None
    with ExitStack() as stack:
        if plan.shard and cluster.address and own < plan.processes:
            interface_of(cluster.address)  # so that a wrong address fails before anything listens
            shares = [min(own, left) for left in range(plan.processes - own, 0, -own)]
            guests = stack.enter_context(cluster.invite(shares, plan.device, heartbeat))
            if guests.offers:
                endpoint = stack.enter_context(rendezvous(cluster.address))
        counts = [own, *guests.offers]
        ours, *theirs = (
            Machine(replace(plan, processes=sum(counts)), count, end - count, len(counts), endpoint)
            for count, end in zip(counts, accumulate(counts), strict=True)
        )
        guests.start(theirs)
        yield ours, guests


def _failure(folder: Path) -> TrainingError | None:
    file = folder / rank_messages.FAILURE
    return TrainingError(**json.loads(file.read_bytes())) if file.exists() else None


def _trained(task_factory: Callable[[], T], plan: Plan, weights: Path) -> T:
    task = build(task_factory, plan)
    if plan.shard:
        from headwater_models.training.shard_files import load_shards

        load_shards(task.learned(), weights)
    else:
        task.restore(load_file(weights / rank_messages.WHOLE))
    return task
