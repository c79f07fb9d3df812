"""Linear layers with prepacked weights. Every private torch operator that we use is here.

Each kernel is checked against `F.linear` before its first use, and left out where it is missing,
wrong or slower.
"""

import math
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
# oneDNN's name and algorithm for an activation, where they are not its own name and "".
_POST_OPS = {"gelu": ("gelu", "none"), "gelu_tanh": ("gelu", "tanh"), "silu": ("swish", "")}


class Linear(Protocol):
    nbytes: int

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        """activation(x·Wᵀ + b), or x·Wᵀ + b + residual, for x of (rows, inputs)."""
        ...


def padded_rows(rows: int) -> int:
    """Round up to one of 16 sizes per power of two, as oneDNN compiles a kernel per shape."""
    step = 1 << max(rows.bit_length() - 5, 0)
    return -(-rows // step) * step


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
        self._post_op, self._algorithm = _POST_OPS.get(activation, (activation, ""))
        self._unary = torch.ops.mkldnn._linear_pointwise.default
        self._binary = torch.ops.mkldnn._linear_pointwise.binary
        self.nbytes = weight.nbytes

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        x = x.to(self._dtype)
        if residual is not None and residual.dtype == self._dtype:
            fused: Tensor = self._binary(x, residual, self._weight, self._bias, "add")
            return fused
        y: Tensor = self._unary(x, self._weight, self._bias, self._post_op, [], self._algorithm)
        return y if residual is None else residual + y


class IntegerProduct:
    """uint8 rows times int8 weights, scaled by output: activation((x - zero)·Wᵀ·scale + b)."""

    def __init__(
        self, weight: Tensor, scale: Tensor, zero: int, bias: Tensor | None, activation: Activation
    ) -> None:
        packed = torch.ops.onednn.qlinear_prepack(weight.contiguous(), None)
        symmetric = torch.zeros(len(scale), dtype=torch.long)
        post_op, algorithm = _POST_OPS.get(activation, (activation, ""))
        self._operator = torch.ops.onednn.qlinear_pointwise.default
        self._arguments = (1.0, zero, packed, scale, symmetric, bias, 1.0, 0, torch.float32)
        self._post_op: tuple[str, list[float], str] = (post_op, [], algorithm)

    def __call__(self, x: Tensor) -> Tensor:
        y: Tensor = self._operator(x, *self._arguments, *self._post_op)
        return y


def make_linear(weight: Tensor, bias: Tensor | None, activation: Activation = "none") -> Linear:
    """The fastest correct layer for `weight`, (outputs, inputs), in its dtype and on its device."""
    packed = weight.device.type == "cpu" and packing_works(weight.dtype)
    return (PackedLinear if packed else PlainLinear)(weight, bias, activation)


@cache
def packing_works(dtype: torch.dtype) -> bool:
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
    return _is_fast_enough(partial(packed, x), partial(plain, x))


@cache
def largest_int8_weight() -> int:
    """The largest weight for which the int8 kernel is exact, or 0 if it is missing or slow.

    Without VNNI, x86 adds pairs of products in 16 bits, which overflow with weights above 63.
    """
    x, weight, bias, _ = _sample(torch.float32)
    rows, scale = torch.where(x > 0, 255, 3).to(torch.uint8), torch.full_like(bias, 1e-5)

    def product(largest: int, activation: Activation = "none") -> IntegerProduct:
        return IntegerProduct(
            (weight.sign() * largest).to(torch.int8), scale, 128, bias, activation
        )

    def is_exact(largest: int, activation: Activation) -> bool:
        expected = PlainLinear(weight.sign() * largest * 1e-5, bias, activation)(rows - 128.0)
        return product(largest, activation)(rows).allclose(expected, 0, 1e-3)

    try:
        exact = (n for n in (127, 63) if all(is_exact(n, name) for name in ACTIVATIONS))
        largest = next(exact, 0)
        fast = _is_fast_enough(
            partial(product(largest), rows), partial(make_linear(weight, bias), x)
        )
    except (AttributeError, RuntimeError):
        return 0
    return largest if fast else 0


def onednn_has_bf16() -> bool:
    """False also where ONEDNN_MAX_CPU_ISA limits oneDNN to an older instruction set."""
    try:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    except (AttributeError, RuntimeError):
        return False


def _sample(dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    normal = partial(torch.randn, generator=torch.Generator().manual_seed(0))
    x, weight, bias, residual = normal(24, 768), normal(768, 768) / 28, normal(768), normal(24, 768)
    return x.to(dtype), weight.to(dtype), bias.to(dtype), residual.to(dtype)


def _is_fast_enough(kernel: Callable[[], Tensor], plain: Callable[[], Tensor]) -> bool:
    """Uses many tries and a margin, so that noise on a busy machine rejects no good kernel."""
    best = {kernel: math.inf, plain: math.inf}
    for attempt in range(40):
        for call in best:
            start = time.perf_counter()
            call()
            best[call] = min(best[call], time.perf_counter() - start)
        if attempt >= 3 and best[kernel] < 1.5 * best[plain]:
            return True
    return False
