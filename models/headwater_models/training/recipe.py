"""Hands a task's recipe to other processes without pickle.

A recipe is `functools.partial(maker, name=value, ...)`, where `maker` is a Task class or a function
at the top of its module. Each value is a tensor, a dict of tensors, or anything that pydantic can
write as JSON and read back by the maker's annotation (numbers, lists, paths, dataclasses).
"""

import json
from collections.abc import Callable
from functools import partial
from inspect import isfunction
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_type_hints

from pydantic import TypeAdapter
from safetensors.torch import load_file, save_file
from torch import Tensor

from headwater_models.training.task import Task


def write_recipe(recipe: Callable[[], Task], folder: Path) -> None:
    if not isinstance(recipe, partial) or recipe.args:
        raise TypeError("Several processes need a recipe of the form partial(maker, name=value).")
    values, tensors = {}, {}
    for name, value in recipe.keywords.items():
        if isinstance(value, Tensor):
            tensors[name] = value
        elif isinstance(value, dict) and any(isinstance(v, Tensor) for v in value.values()):
            tensors |= {f"{name}/{key}": tensor for key, tensor in value.items()}
        else:
            values[name] = _adapter(recipe.func, name).dump_json(value).decode()
    copies = {name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()}
    save_file(copies, folder / "recipe.safetensors")
    maker = f"{recipe.func.__module__}:{recipe.func.__qualname__}"
    (folder / "recipe.json").write_text(json.dumps({"maker": maker, "values": values}))


def read_recipe(folder: Path) -> Callable[[], Task]:
    stored = json.loads((folder / "recipe.json").read_bytes())
    maker = resolve_name(stored["maker"])
    values = {
        name: _adapter(maker, name).validate_json(text) for name, text in stored["values"].items()
    }
    for key, tensor in load_file(folder / "recipe.safetensors").items():
        name, _, inner = key.partition("/")
        if inner:
            values.setdefault(name, {})[inner] = tensor
        else:
            values[name] = tensor
    return partial(maker, **values)


def _adapter(maker: Any, name: str) -> TypeAdapter[Any]:
    hint = get_type_hints(maker if isfunction(maker) else maker.__init__)[name]
    # Tensors never come this way, but `Tensor | None` does when it is None.
    return TypeAdapter(Any if "torch.Tensor" in str(hint) else hint)
