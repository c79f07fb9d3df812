"""Sends a task factory to other processes without pickle.

A factory is `functools.partial(TaskClass, name=value, ...)`. Each value is a tensor, a dict of
tensors, or anything that pydantic can write as JSON and read back by the parameter's annotation.
"""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar, get_type_hints

import torch
from pydantic import TypeAdapter
from safetensors.torch import load_file, save_file
from torch import Tensor

from headwater_models.training.plan import Plan
from headwater_models.training.task import Task

T = TypeVar("T", bound=Task)


def build(task_factory: Callable[[], T], plan: Plan) -> T:
    torch.manual_seed(plan.seed)
    return task_factory()


def write_factory(task_factory: Callable[[], Task], folder: Path) -> None:
    if not isinstance(task_factory, partial) or task_factory.args:
        raise TypeError("Several processes need a factory of the form partial(cls, name=value).")
    values, tensors = {}, {}
    for name, value in task_factory.keywords.items():
        if isinstance(value, Tensor):
            tensors[name] = value
        elif isinstance(value, dict) and any(isinstance(v, Tensor) for v in value.values()):
            tensors |= {f"{name}/{key}": tensor for key, tensor in value.items()}
        else:
            values[name] = _adapter(task_factory.func, name).dump_json(value).decode()
    copies = {name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()}
    save_file(copies, folder / "factory.safetensors")
    constructor = f"{task_factory.func.__module__}:{task_factory.func.__qualname__}"
    (folder / "factory.json").write_text(json.dumps({"constructor": constructor, "values": values}))


def read_factory(folder: Path) -> Callable[[], Task]:
    stored = json.loads((folder / "factory.json").read_bytes())
    constructor = resolve_name(stored["constructor"])
    values = {
        name: _adapter(constructor, name).validate_json(text)
        for name, text in stored["values"].items()
    }
    for key, tensor in load_file(folder / "factory.safetensors").items():
        name, _, inner = key.partition("/")
        if inner:
            values.setdefault(name, {})[inner] = tensor
        else:
            values[name] = tensor
    return partial(constructor, **values)


def _adapter(constructor: Any, name: str) -> TypeAdapter[Any]:
    hint = get_type_hints(constructor.__init__)[name]
    # pydantic cannot handle `Tensor | None`, which gets here only when its value is None.
    return TypeAdapter(Any if "torch.Tensor" in str(hint) else hint)
