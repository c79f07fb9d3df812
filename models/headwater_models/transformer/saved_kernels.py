"""Remembers which kernels were fastest.

Kernels round differently, and timings are noisy. With the choices saved, a restart, a second
process and a copy of the model all give the same bits.
"""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

import torch
from filelock import FileLock

from headwater_models.transformer.linear import largest_int8_weight, onednn_has_bf16


def saved_choice(
    folder: Path, question: str, choose: Callable[[], tuple[str, str]]
) -> tuple[str, str]:
    """The kernel and the reason that were first chosen on such a machine."""
    cpu = torch.backends.cpu.get_cpu_capability(), onednn_has_bf16(), largest_int8_weight()
    key = repr((question, torch.__version__, torch.get_num_threads(), cpu))
    file = folder / f"{hashlib.sha256(key.encode()).hexdigest()}.json"
    try:
        with FileLock(folder / "choosing.lock"):
            if not (file.exists() and file.stat().st_size):
                file.write_text(json.dumps(choose()))
            kernel, reason = json.loads(file.read_text())
    except OSError:  # such as a full disk
        return choose()
    return kernel, reason
