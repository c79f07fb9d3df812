"""Reads a sentence-transformers folder's modules and options.

Every option is either applied as sentence-transformers 6 applies it, known to leave `encode`'s
result unchanged, or reported in `Pooling.unsupported`.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor

from headwater_models.transformer.files import WEIGHTS, read_json
from headwater_models.transformer.linear import ACTIVATIONS
from headwater_models.transformer.pooling import Mode, Pooling
from headwater_models.transformer.weights import Layer

# In the order in which sentence-transformers concatenates them.
_MODE_FLAGS: dict[str, Mode] = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_ACTIVATIONS: dict[str, Layer] = {
    "Identity": ACTIVATIONS["none"],
    "GELU": F.gelu,
    "ReLU": F.relu,
    "Sigmoid": torch.sigmoid,
    "SiLU": F.silu,
    "Tanh": torch.tanh,
}
# The Transformer module's options are in the first sentence_NAME_config.json that exists.
_CONFIG_NAMES = ("bert", "roberta", "distilbert", "camembert", "albert", "xlm-roberta", "xlnet")
_TEXT_OUTPUT = {"method": "forward", "method_output_name": "last_hidden_state"}
_SENTENCE_TO_SENTENCE = dict.fromkeys(
    ["module_input_name", "module_output_name"], "sentence_embedding"
)
# Arguments that the Transformer module passes to transformers' loaders, by old and new name.
_LOADER_ARGUMENTS = (
    *("model_args", "tokenizer_args", "config_args"),
    *("model_kwargs", "processor_kwargs", "config_kwargs"),
)
_HARMLESS_ARGUMENTS = {"trust_remote_code", "dtype", "torch_dtype", "attn_implementation"}
# For other encoder-decoders, sentence-transformers pools the decoder's states.
_ENCODER_ONLY = {
    *("t5", "mt5", "umt5", "longt5", "t5gemma", "switch_transformers", "prophetnet"),
    *("blenderbot", "blenderbot-small", "m2m_100", "marian", "pegasus", "pegasus_x"),
}


class _UnsupportedError(Exception):
    """The message names the part of the model, as in "a Router module"."""


def read_pooling(folder: Path, config: Any, default: Pooling) -> Pooling:
    """The pooling that the folder's modules describe, or `default` if it has none.

    Never raises for an unsupported option, since only sentence embeddings depend on it.
    """
    options = read_json(folder / "config_sentence_transformers.json")
    if not (folder / "modules.json").exists() or options.get("model_type") == "CrossEncoder":
        return default
    configs = (read_json(folder / f"sentence_{name}_config.json") for name in _CONFIG_NAMES)
    transformer: dict[str, Any] = next(filter(None, configs), {})
    pooling = replace(
        default,
        max_length=transformer.get("max_seq_length"),
        lowercase=bool(transformer.get("do_lower_case")),
        dimensions=options.get("truncate_dim"),
    )
    try:
        pooling = _with_modules(pooling, folder)
        _check_transformer(transformer, config)
        _check_model(options)
    except _UnsupportedError as error:
        return replace(pooling, unsupported=str(error))
    return pooling


def _check_model(options: dict[str, Any]) -> None:
    known = {"__version__", "requirements", "similarity_fn_name", "truncate_dim"}
    known |= {"prompts", "default_prompt_name"}
    _check_options(options, known, {"model_type": "SentenceTransformer"})
    if options.get("prompts", {}).get(options.get("default_prompt_name")):
        raise _UnsupportedError("a default prompt, which goes before every text")


def _check_transformer(options: dict[str, Any], config: Any) -> None:
    modalities = options.get("modality_config") or {"text": _TEXT_OUTPUT}
    if "message" in modalities:
        raise _UnsupportedError("a chat template, which wraps every text")
    if modalities.get("text") != _TEXT_OUTPUT:
        raise _UnsupportedError("a `modality_config` that does not pool the last hidden state")
    if config.is_encoder_decoder and config.model_type not in _ENCODER_ONLY:
        raise _UnsupportedError(f"the decoder of a {config.model_type} model")
    # `encode` uses none of the options for queries and documents.
    known = {"max_seq_length", "do_lower_case", "modality_config", "unpad_inputs", "backend"}
    known |= {"query_length", "document_length", "query_expansion", *_LOADER_ARGUMENTS}
    fixed = {"transformer_task": "feature-extraction", "module_output_name": "token_embeddings"}
    _check_options(options, known, fixed)
    for name in _LOADER_ARGUMENTS:
        _check_options(options.get(name) or {}, _HARMLESS_ARGUMENTS, {})


def _with_modules(pooling: Pooling, folder: Path) -> Pooling:
    modules = []
    for module in read_json(folder / "modules.json"):
        package, _, name = module["type"].rpartition(".")
        if package.partition(".")[0] != "sentence_transformers":
            raise _UnsupportedError(f"the custom module {module['type'][:80]}")
        if name != "Dropout":
            modules.append((name, folder / module["path"]))
    names = [name for name, _ in modules]
    if names[:2] != ["Transformer", "Pooling"] or modules[0][1] != folder:
        raise _UnsupportedError(f"the modules {', '.join(names)[:200]}")
    layers = [_layer(name, path) for name, path in modules[2:]]
    normalize = names[-1] == "Normalize"
    return replace(
        pooling,
        modes=_modes(read_json(modules[1][1] / "config.json")),
        layers=tuple(layers[:-1] if normalize else layers),
        normalize=normalize,
    )


def _modes(options: dict[str, Any]) -> tuple[Mode, ...]:
    if not options:
        raise _UnsupportedError("a Pooling module without its config.json")
    known = {"embedding_dimension", "word_embedding_dimension", "include_prompt", "pooling_mode"}
    _check_options(options, known | _MODE_FLAGS.keys(), {})
    flagged = [mode for flag, mode in _MODE_FLAGS.items() if options.get(flag)]
    named = options.get("pooling_mode") or flagged or "mean"
    modes: tuple[Any, ...] = tuple(named if isinstance(named, list) else [named])
    if not set(modes) <= set(_MODE_FLAGS.values()):
        raise _UnsupportedError(f"the pooling mode {str(named)[:80]}")
    return modes


def _layer(name: str, path: Path) -> Layer:
    options = read_json(path / "config.json")
    match name:
        case "Normalize":
            _check_options(options, (), _SENTENCE_TO_SENTENCE)
            return F.normalize
        case "LayerNorm":
            _check_options(options, {"dimension"}, {})
            tensors = _weights(name, path)
            weight, bias = tensors["norm.weight"], tensors["norm.bias"]
            return partial(F.layer_norm, normalized_shape=weight.shape, weight=weight, bias=bias)
        case "Dense":
            return _dense(options, _weights(name, path))
    raise _UnsupportedError(f"a {name[:80]} module")


def _dense(options: dict[str, Any], tensors: dict[str, Tensor]) -> Layer:
    known = {"in_features", "out_features", "bias", "activation_function", "use_residual"}
    _check_options(options, known, _SENTENCE_TO_SENTENCE)
    path = options.get("activation_function", "torch.nn.Tanh")
    activation = _ACTIVATIONS.get(path.rpartition(".")[2])
    if activation is None or not path.startswith("torch."):
        raise _UnsupportedError(f"a Dense module with {path[:80]}")
    weight, bias = tensors["linear.weight"], tensors.get("linear.bias")
    residual = options.get("use_residual")
    projection = tensors["residual.weight"] if residual and len(set(weight.shape)) > 1 else None

    def dense(x: Tensor) -> Tensor:
        y = activation(F.linear(x, weight, bias))
        if not residual:
            return y
        return y + (x if projection is None else F.linear(x, projection))

    return dense


def _weights(name: str, path: Path) -> dict[str, Tensor]:
    if not (path / WEIGHTS).exists():
        raise _UnsupportedError(f"a {name} module whose weights are not in safetensors")
    return {key: tensor.float().clone() for key, tensor in load_file(path / WEIGHTS).items()}


def _check_options(
    options: dict[str, Any], known: Collection[str], fixed: Mapping[str, Any]
) -> None:
    """`known` options may have any value, `fixed` ones only the given value, and others none."""
    for name, value in options.items():
        if name not in known and value not in (None, {}, fixed.get(name)):
            raise _UnsupportedError(f"the option `{name[:80]}`")
