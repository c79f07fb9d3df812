"""Splits a task's model among the processes with FSDP2.

The launcher builds the model once and writes its first weights. Each rank builds it without weights
and reads only its own rows. So no rank holds the whole, and all start as a single process would.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard, register_fsdp_forward_method
from torch.utils.checkpoint import checkpoint

from headwater_models.errors import InputError, TrainingError
from headwater_models.training.plan import Plan
from headwater_models.training.pretrained import without_weights
from headwater_models.training.ranks import Ranks
from headwater_models.training.shard_files import load_shards, save_shards, stored_names
from headwater_models.training.task import Task
from headwater_models.transformer.hardware import training_precision

_CANNOT = "This base cannot be sharded: {}. Set `shard` to false, or choose another base."


def write_start(task: Task, folder: Path) -> None:
    """Write what `sharded_task` needs: every weight, and a pretrained model's configuration."""
    if any(getattr(module, "layerdrop", 0) for module in task.modules()):
        raise InputError(_CANNOT.format("it skips layers at random (`layerdrop`)"), param="shard")
    if any(parameter.ndim == 0 for parameter in task.parameters()):
        raise InputError(_CANNOT.format("it has a weight that is a single number"), param="shard")
    folder.mkdir()
    save_shards(task.stored(), folder)
    model: Any = next((one for one in task.modules() if hasattr(one, "save_pretrained")), None)
    if model is not None:
        model.config.save_pretrained(folder)


def sharded_task(
    task_factory: Callable[[], Task], start: Path, plan: Plan, device: torch.device
) -> Task:
    """Each layer is gathered only while it runs, and the other weights for a whole pass."""
    with without_weights(start):
        task = task_factory()
    if set(task.stored()) != stored_names(start):
        raise TrainingError(
            _CANNOT.format("its weights are not tied as its configuration says"),
            code="unsupported_model",
        )
    task.ranks = Ranks(dist.get_rank(), dist.get_world_size())
    buffers = {name: b.clone() for name, b in task.named_buffers(remove_duplicate=False)}
    uses = Counter(id(p) for _, p in task.named_parameters(remove_duplicate=False))
    # A weight that two layers share belongs to the task as a whole.
    layers = [one for one in _layers(task) if {uses[id(p)] for p in one.parameters()} == {1}]
    if training_precision(device.type, allow_bf16=plan.bf16) == "bf16":
        for layer in layers:  # or the backward pass would keep a bf16 copy of every weight
            layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)
    for recurrent in (one for one in task.modules() if isinstance(one, nn.RNNBase)):
        # cuDNN would move the weights out of the memory that FSDP gathers them into.
        recurrent.flatten_parameters = lambda: None  # type: ignore[method-assign]
    mesh = world_mesh(device.type)
    for unit in (*layers, task):
        fully_shard(unit, mesh=mesh).set_force_sum_reduction_for_comms(True)
    register_fsdp_forward_method(task, "evaluate")
    task.to_empty(device=device)
    for name, buffer in task.named_buffers(remove_duplicate=False):
        buffer.copy_(buffers[name])
    load_shards(task.stored(), start)
    return task


def world_mesh(device_type: str) -> DeviceMesh:
    assert dist.group.WORLD is not None
    return DeviceMesh.from_group(dist.group.WORLD, device_type)


def _layers(module: nn.Module) -> Iterator[nn.Module]:
    """The members of the outermost lists of modules, which are a transformer's layers."""
    for child in module.children():
        if isinstance(module, nn.ModuleList) and type(child).forward is not nn.Module.forward:
            yield child
        else:
            yield from _layers(child)
