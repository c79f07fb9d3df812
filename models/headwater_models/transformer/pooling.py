"""Pools token states into one vector, following a sentence-transformers config."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

from headwater_models.errors import InputError
from headwater_models.transformer.linear import Activation, Linear, PlainLinear
from headwater_models.transformer.network import Network
from headwater_models.transformer.tokens import Tokens

Mode = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]

# In the order in which sentence-transformers concatenates them.
_FLAGS: dict[str, Mode] = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_ONE_ROW: dict[tuple[Mode, ...], list[int]] = {("cls",): [0], ("lasttoken",): [-1]}
_DENSE_ACTIVATIONS: dict[str, Activation] = {"Identity": "none", "Tanh": "tanh", "GELU": "gelu"}


@dataclass(frozen=True)
class Pooling:
    modes: tuple[Mode, ...] = ("mean",)
    dense: tuple[Linear, ...] = ()
    normalize: bool = False
    max_length: int | None = None
    """The longest input that the model was made for, if less than its context."""
    lowercase: bool = False
    """Whether texts are to be lowercased before they are tokenized."""


@dataclass(frozen=True)
class Pooler:
    """Maps sequences to (sequences, width). Calls of equal poolers can share a batch."""

    network: Network
    pooling: Pooling

    def __call__(self, sequences: Sequence[Tokens]) -> Tensor:
        modes = self.pooling.modes
        states = self.network.hidden([tokens.segment(_ONE_ROW.get(modes)) for tokens in sequences])
        x = torch.cat([torch.stack([pool(one, mode) for one in states]) for mode in modes], dim=1)
        for layer in self.pooling.dense:
            x = layer(x)
        return F.normalize(x, dim=1) if self.pooling.normalize else x


def pool(states: Tensor, mode: Mode) -> Tensor:
    """(tokens, width) -> (width,)"""
    match mode:
        case "cls":
            return states[0]
        case "lasttoken":
            return states[-1]
        case "max":
            return states.amax(0)
        case "mean":
            return states.mean(0)
        case "mean_sqrt_len_tokens":
            return states.sum(0).div_(len(states) ** 0.5)
        case "weightedmean":
            weights = torch.arange(1.0, len(states) + 1)
            return weights @ states / weights.sum()


def read_pooling(folder: Path, default: Pooling) -> Pooling:
    """The pooling that the folder's sentence-transformers modules describe, if it has any."""
    if not (folder / "modules.json").exists():
        return default
    whole = _optional(folder / "config_sentence_transformers.json")
    if whole.get("prompts", {}).get(whole.get("default_prompt_name")):
        raise _unsupported("the prompt that it puts before every text")
    modes: tuple[Mode, ...] = ()
    dense = []
    normalize = False
    for module in _read(folder / "modules.json"):
        kind, path = module["type"].rpartition(".")[2], folder / module["path"]
        if kind == "Pooling":
            modes = _modes(_read(path / "config.json"))
        elif kind == "Normalize":
            normalize = True
        elif kind == "Dense" and not normalize:
            dense.append(_dense(path))
        elif kind != "Transformer":
            raise _unsupported(f"a {kind} module")
    if not modes or not set(modes) <= set(_FLAGS.values()):
        raise _unsupported("its way of pooling")
    options = _optional(folder / "sentence_bert_config.json")
    lowercase = bool(options.get("do_lower_case"))
    return Pooling(modes, tuple(dense), normalize, options.get("max_seq_length"), lowercase)


def _modes(config: dict[str, Any]) -> tuple[Mode, ...]:
    if named := config.get("pooling_mode"):
        return tuple(named if isinstance(named, list) else [named])
    return tuple(mode for flag, mode in _FLAGS.items() if config.get(flag))


def _dense(path: Path) -> Linear:
    activation = _read(path / "config.json")["activation_function"].rpartition(".")[2]
    if activation not in _DENSE_ACTIVATIONS or not (path / "model.safetensors").exists():
        raise _unsupported(f"a Dense module with {activation}, or without safetensors")
    tensors = {name: t.float().clone() for name, t in load_file(path / "model.safetensors").items()}
    return PlainLinear(
        tensors["linear.weight"], tensors.get("linear.bias"), _DENSE_ACTIVATIONS[activation]
    )


def _read(file: Path) -> Any:
    return json.loads(file.read_bytes())


def _optional(file: Path) -> Any:
    return _read(file) if file.exists() else {}


def _unsupported(part: str) -> InputError:
    return InputError(
        f"This sentence-transformers model cannot be served because of {part}. Choose another.",
        code="unsupported_model",
        param="model",
    )
