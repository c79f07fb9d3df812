"""Names the files of a transformers folder. Does not import torch."""

import json
from pathlib import Path, PurePosixPath
from typing import Any

from headwater_models.errors import InputError

WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"


def read_json(file: Path) -> Any:
    """The file's content, or an empty dict if there is no such file."""
    return json.loads(file.read_bytes()) if file.exists() else {}


def weight_names(folder: Path) -> list[str]:
    """The safetensors files that transformers would read, whether or not they exist."""
    entry = read_json(folder / "config.json").get("transformers_weights")
    if not entry:
        sharded = (folder / _INDEX).exists() and not (folder / WEIGHTS).exists()
        entry = _INDEX if sharded else WEIGHTS
    names = [_inside(entry)]
    if entry.endswith(".index.json") and (index := read_json(folder / entry)):
        names = sorted(set(map(_inside, index["weight_map"].values())))
    return names


def unsupported(message: str) -> InputError:
    return InputError(message, code="unsupported_model", param="model")


def _inside(name: str) -> str:
    path = PurePosixPath(name)
    safe = name.endswith((".safetensors", ".safetensors.index.json"))
    if not safe or path.is_absolute() or ".." in path.parts:
        raise unsupported(
            "This model names weights that are not safetensors files inside its folder. "
            "Save it again with save_pretrained()."
        )
    return name
