"""Saves and restores a training run, as safetensors and JSON.

The batch order, learning rates and random numbers all follow from the plan and the step, so no
scheduler or random state is saved.
"""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.optim import Optimizer

from headwater_models.training.plan import Plan, TrainingPoint
from headwater_models.training.task import Task

FORMAT, SHARDED_FORMAT = 1, 2


@dataclass
class Progress:
    """What the loop carries from step to step, besides the weights and the optimizer."""

    step: int = 0
    first_loss: float | None = None
    recent_losses: list[float] = field(default_factory=list)
    curve: list[TrainingPoint] = field(default_factory=list)
    best_step: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)  # in a sharded run, its own rows


def _identity(task: Task, plan: Plan) -> dict[str, Any]:
    return {
        "format": SHARDED_FORMAT if plan.shard else FORMAT,
        "seed": plan.seed,
        "batch_size": plan.batch_size,
        "steps": plan.steps(len(task.lengths)),
        "examples": len(task.lengths),
        "shapes": {name: list(tensor.shape) for name, tensor in task.learned().items()},
    }


def write_checkpoint(
    task: Task, optimizer: Optimizer, plan: Plan, progress: Progress, folder: Path
) -> None:
    moments = {
        f"{index}.{name}": tensor.contiguous()
        for index, state in optimizer.state_dict()["state"].items()
        for name, tensor in state.items()
    }
    save_file(moments, folder / "optimizer.safetensors")
    save_file(task.snapshot(), folder / "weights.safetensors")
    save_file(progress.best_weights, folder / "best.safetensors")
    write_progress(task, plan, progress, folder)


def write_progress(task: Task, plan: Plan, progress: Progress, folder: Path) -> None:
    state = asdict(replace(progress, best_weights={})) | {"run": _identity(task, plan)}
    del state["best_weights"]
    (folder / "state.json").write_text(json.dumps(state), encoding="utf-8")


def read_progress(folder: Path, task: Task, plan: Plan) -> Progress | None:
    """Without the best weights. None if the checkpoint is from another run."""
    state = json.loads((folder / "state.json").read_bytes())
    if state.pop("run") != _identity(task, plan):
        return None
    curve = [TrainingPoint(**point) for point in state.pop("curve")]
    return Progress(**state, curve=curve)


def resume(folder: Path | None, task: Task, optimizer: Optimizer, plan: Plan) -> Progress:
    """Restore a checkpoint. If there is none, or it is from another run, start at step 0."""
    if folder is None or (progress := read_progress(folder, task, plan)) is None:
        return Progress()
    task.restore(load_file(folder / "weights.safetensors"))
    moments: dict[int, dict[str, Tensor]] = {}
    for key, tensor in load_file(folder / "optimizer.safetensors").items():
        index, name = key.split(".")
        moments.setdefault(int(index), {})[name] = tensor.clone()  # loaded tensors map the file
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    best = {name: t.clone() for name, t in load_file(folder / "best.safetensors").items()}
    return replace(progress, best_weights=best)
