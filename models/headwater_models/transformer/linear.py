"""Linear layers with prepacked weights. Every private torch operator that we use is here.

Each kernel is checked against `F.linear` before its first use, and left out where it is missing,
wrong or slower.
"""

import time
from collections.abc import Callable
from functools import cache, partial
from typing import Literal, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

Activation = Literal["none", "gelu", "gelu_tanh", "relu", "silu", "tanh"]

ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "none": lambda x: x,
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "relu": F.relu,
    "silu": F.silu,
    "tanh": torch.tanh,
}
# oneDNN's name and algorithm for each.
_POST_OPS: dict[Activation, tuple[str, str]] = {
    "none": ("none", ""),
    "gelu": ("gelu", "none"),
    "gelu_tanh": ("gelu", "tanh"),
    "relu": ("relu", ""),
    "silu": ("swish", ""),
    "tanh": ("tanh", ""),
}


class Linear(Protocol):
    nbytes: int

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        """activation(x·Wᵀ + b), or x·Wᵀ + b + residual, for x of (rows, inputs)."""
        ...


def padded_rows(rows: int) -> int:
    """Round up to one of 16 sizes an octave: oneDNN compiles and keeps a kernel for each shape."""
    step = 1 << max(rows.bit_length() - 5, 0)
    return -(-rows // step) * step


def pad_rows(x: Tensor) -> Tensor:
    extra = padded_rows(len(x)) - len(x)
    return F.pad(x, (0, 0, 0, extra)) if extra else x


class PlainLinear:
    def __init__(
        self, weight: Tensor, bias: Tensor | None, activation: Activation = "none"
    ) -> None:
        self._weight, self._bias = weight, bias
        self._activation = ACTIVATIONS[activation]
        self.nbytes = weight.nbytes

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        y = self._activation(F.linear(x.to(self._weight.dtype), self._weight, self._bias))
        return y if residual is None else residual + y


class PackedLinear:
    """Weights in oneDNN's blocked layout, with the activation or the residual add fused."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, activation: Activation = "none"
    ) -> None:
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 256)
        self._bias = bias
        self._dtype = weight.dtype
        self._post_op, self._algorithm = _POST_OPS[activation]
        self._unary = torch.ops.mkldnn._linear_pointwise.default
        self._binary = torch.ops.mkldnn._linear_pointwise.binary
        self.nbytes = weight.nbytes

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        x = x.to(self._dtype)
        y: Tensor
        if residual is not None and residual.dtype == self._dtype:
            y = self._binary(x, residual, self._weight, self._bias, "add")
            return y
        y = self._unary(x, self._weight, self._bias, self._post_op, [], self._algorithm)
        return y if residual is None else residual + y


def make_linear(weight: Tensor, bias: Tensor | None, activation: Activation = "none") -> Linear:
    """The fastest correct layer for `weight`, (outputs, inputs), in its dtype and on its device."""
    packed = weight.device.type == "cpu" and packing_pays(weight.dtype)
    return (PackedLinear if packed else PlainLinear)(weight, bias, activation)


@cache
def packing_pays(dtype: torch.dtype) -> bool:
    x, weight, bias, residual = _sample(dtype)
    tolerance = 1e-4 if dtype == torch.float32 else 0.1
    try:
        for activation in ACTIVATIONS:
            expected = PlainLinear(weight, bias, activation)(x)
            if not PackedLinear(weight, bias, activation)(x).allclose(expected, 0, tolerance):
                return False
        packed, plain = PackedLinear(weight, bias), PlainLinear(weight, bias)
        if not packed(x, residual).allclose(plain(x, residual), 0, tolerance):
            return False
    except (AttributeError, RuntimeError):
        return False
    # The margin keeps a noisy machine from losing the packed kernel, and its fusions, by chance.
    return _seconds(packed, x) < 1.5 * _seconds(plain, x)


def _sample(dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    normal = partial(torch.randn, generator=torch.Generator().manual_seed(0))
    x, weight, bias, residual = normal(24, 768), normal(768, 768) / 28, normal(768), normal(24, 768)
    return x.to(dtype), weight.to(dtype), bias.to(dtype), residual.to(dtype)


def _seconds(layer: Linear, x: Tensor) -> float:
    times = []
    for _ in range(10):
        start = time.perf_counter()
        layer(x)
        times.append(time.perf_counter() - start)
    return min(times)
