"""One process of a run: it joins the others, builds its task, trains, and hands in the weights."""

import os
import sys
from datetime import timedelta
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist
from pydantic import TypeAdapter
from safetensors.torch import save_file
from torch.distributed import FileStore, PrefixStore, Store, TCPStore  # type: ignore[attr-defined]

from headwater_models.errors import TrainingError
from headwater_models.training import rank_messages as messages
from headwater_models.training.cluster import Machine
from headwater_models.training.loop import run
from headwater_models.training.memory import peak_memory
from headwater_models.training.plan import History, Plan
from headwater_models.training.ranks import Ranks
from headwater_models.training.task_factory import build, read_factory
from headwater_models.training.train import memory_advice
from headwater_models.training.transfer import Transfers

# How long a rank waits for the others. Without sharding, they wait while rank 0 evaluates.
TIMEOUT, SHARDED_TIMEOUT = timedelta(hours=6), timedelta(minutes=30)


def run_rank(folder: Path) -> None:
    machine = TypeAdapter(Machine).validate_json((folder / messages.MACHINE).read_bytes())
    plan, local_rank = machine.plan, int(os.environ["LOCAL_RANK"])
    # torchrun numbers machines by their addresses, but rank 0 must be where the job is.
    ranks = Ranks(machine.first_rank + local_rank, plan.processes)
    device = torch.device("cpu")
    if plan.device == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", local_rank))
    dist.init_process_group(
        "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo",
        store=_store(folder, machine),
        rank=ranks.rank,
        world_size=ranks.count,
        timeout=SHARDED_TIMEOUT if plan.shard else TIMEOUT,
    )
    transfers = Transfers(ranks, machine.first_rank)
    for name in (messages.FACTORY, messages.START, messages.RESUME):
        transfers.distribute(folder / name)
    supervisor = messages.RankSupervisor(folder, ranks.rank, transfers if plan.shard else None)
    try:
        with memory_advice():
            history = (_train_shard if plan.shard else _train_copy)(plan, device, supervisor)
    except TrainingError as error:
        supervisor.fail(error)
        sys.exit(1)
    outcome = messages.Outcome(history, [int(peak) for peak in ranks.each(peak_memory(device))])
    if ranks.rank == 0:
        supervisor.post(messages.OUTCOME, TypeAdapter(messages.Outcome).dump_json(outcome).decode())
    ranks.wait()
    dist.destroy_process_group()


def _store(folder: Path, machine: Machine) -> Store:
    if machine.endpoint is None:
        return FileStore(str(folder / "store"), machine.plan.processes)
    address, _, port = machine.endpoint.rpartition(":")
    return PrefixStore("ranks", TCPStore(address, int(port)))


def _train_copy(plan: Plan, device: torch.device, supervisor: messages.RankSupervisor) -> History:
    task = build(read_factory(supervisor.folder / messages.FACTORY), plan).to(device)
    history = run(task, plan, supervisor, "training", supervisor.rank)
    if supervisor.rank == 0:
        supervisor.post_folder(
            messages.WEIGHTS, lambda folder: save_file(task.snapshot(), folder / messages.WHOLE)
        )
    return history


def _train_shard(plan: Plan, device: torch.device, supervisor: messages.RankSupervisor) -> History:
    from headwater_models.training.shard_files import save_shards
    from headwater_models.training.sharding import sharded_task

    folder, rank = supervisor.folder, supervisor.rank
    task_factory = partial(build, read_factory(folder / messages.FACTORY), plan)
    task = sharded_task(task_factory, folder / messages.START, plan, device)
    history = run(task, plan, supervisor, "training", rank)
    supervisor.post_folder(messages.WEIGHTS, partial(save_shards, task.learned(), rank=rank))
    return history
