"""Saves and restores a sharded run. Another number of processes can go on from its checkpoint."""

import json
from pathlib import Path

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor
from torch.optim import Optimizer

from headwater_models.training.checkpoint import Progress, read_progress, write_progress
from headwater_models.training.plan import Plan
from headwater_models.training.shard_files import load_shards, save_shards, stored_names
from headwater_models.training.sharding import world_mesh
from headwater_models.training.task import Task

MOMENTS = ("exp_avg", "exp_avg_sq")
STEPS = "optimizer_steps.json"


def write_checkpoint(
    task: Task, optimizer: Optimizer, plan: Plan, progress: Progress, folder: Path
) -> None:
    """Every process calls this, and adds its own files to the folder."""
    save_shards(_tensors(task, optimizer, progress), folder, task.ranks.rank)
    if task.ranks.rank == 0:
        names: dict[Tensor, str] = {p: name for name, p in task.named_parameters()}
        steps = {names[p]: float(state["step"]) for p, state in optimizer.state.items()}
        (folder / STEPS).write_text(json.dumps(steps), encoding="utf-8")
        write_progress(task, plan, progress, folder)


def resume(folder: Path | None, task: Task, optimizer: Optimizer, plan: Plan) -> Progress:
    if folder is None or (progress := read_progress(folder, task, plan)) is None:
        return Progress()
    for name, step in json.loads((folder / STEPS).read_bytes()).items():
        parameter = task.get_parameter(name)
        moments = {moment: torch.zeros_like(parameter) for moment in MOMENTS}
        optimizer.state[parameter] = moments | {"step": torch.tensor(step, device=task.device)}
    if any(name.startswith("best/") for name in stored_names(folder)):
        progress.best_weights = task.snapshot()
    load_shards(_tensors(task, optimizer, progress), folder)
    return progress


def _tensors(task: Task, optimizer: Optimizer, progress: Progress) -> dict[str, Tensor]:
    """All that a checkpoint holds, not copied."""
    learned, mesh = task.learned(), world_mesh("cpu")
    tensors = {f"weights/{name}": tensor for name, tensor in learned.items()}
    for name, parameter in task.named_parameters():
        if state := optimizer.state.get(parameter):
            tensors |= {f"{moment}/{name}": state[moment] for moment in MOMENTS}
    for name, rows in progress.best_weights.items():
        if isinstance(like := learned[name], DTensor):
            rows = DTensor.from_local(
                rows, mesh, like.placements, shape=like.shape, stride=like.stride()
            )
        tensors[f"best/{name}"] = rows
    return tensors
