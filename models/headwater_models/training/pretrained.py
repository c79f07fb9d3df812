"""Loads a transformers model for training or, in a process of a sharded run, only its shape."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn.modules.module import register_module_parameter_registration_hook

_config_folder: ContextVar[Path | None] = ContextVar("config_folder", default=None)


def read_config(folder: Path) -> Any:
    from transformers import AutoConfig

    return AutoConfig.from_pretrained(_config_folder.get() or folder, trust_remote_code=False)


def load_pretrained(loader: Any, folder: Path, **options: Any) -> Any:
    """`loader` is a model class of transformers, or one of its `Auto` classes."""
    import transformers

    transformers.logging.disable_progress_bar()  # it would break up the worker's log
    transformers.logging.set_verbosity_error()  # or it lists the weights of new and unused heads
    if _config_folder.get():
        build = loader.from_config if hasattr(loader, "from_config") else loader._from_config
        return build(read_config(folder), dtype=torch.float32)
    return loader.from_pretrained(
        folder,
        dtype=torch.float32,
        use_safetensors=True,
        local_files_only=True,
        trust_remote_code=False,
        **options,
    )


@contextmanager
def without_weights(config_folder: Path) -> Iterator[None]:
    """Modules that are built in this block have buffers, but their parameters take no memory.

    A pretrained model is built from the `config.json` in this folder, since its own folder may be
    on another machine.
    """

    def on_meta(_: nn.Module, __: str, parameter: nn.Parameter) -> nn.Parameter:
        if parameter.is_meta:  # a tied weight must stay the same object
            return parameter
        return nn.Parameter(parameter.to("meta"), parameter.requires_grad)

    token = _config_folder.set(config_folder)
    try:
        with (
            register_module_parameter_registration_hook(on_meta),  # type: ignore[arg-type]
            warnings.catch_warnings(action="ignore"),  # that copying to them has no effect
        ):
            yield
    finally:
        _config_folder.reset(token)
