"""Floating-point linear layers, and oneDNN's int8 product. `kernels.py` chooses among them."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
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


@dataclass(frozen=True)
class Affine:
    """A linear layer of a network, before a kernel is chosen for it."""

    name: str
    weight: Tensor  # (outputs, inputs)
    bias: Tensor | None
    activation: Activation = "none"
    follows: Activation | None = None
    """The activation that its input comes straight from. A gated product counts as "none"."""
    role: Literal["inner", "residual", "head"] = "inner"
    """Whether it is called with a residual, or is the vocabulary head."""

    def rows(self, chosen: Tensor | slice) -> "Affine":
        bias = None if self.bias is None else self.bias[chosen]
        return replace(self, weight=self.weight[chosen], bias=bias)


def padded_rows(rows: int) -> int:
    """Round up to one of 16 sizes per power of two, as oneDNN compiles a kernel per shape."""
    step = 1 << max(rows.bit_length() - 5, 0)
    return -(-rows // step) * step


def finish(y: Tensor, activation: Activation, residual: Tensor | None) -> Tensor:
    """Apply the activation or add the residual. May overwrite `y`."""
    if residual is None:
        return ACTIVATIONS[activation](y)
    return y.add_(residual) if y.dtype == residual.dtype else residual + y


class PlainLinear:
    """torch's own product, on any device."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, activation: Activation = "none"
    ) -> None:
        self._weight, self._bias, self._activation = weight, bias, activation
        self.nbytes = weight.nbytes

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        y = F.linear(x.to(self._weight.dtype), self._weight, self._bias)
        return finish(y, self._activation, residual)


class PackedLinear:
    """Weights in oneDNN's blocked layout. `fused` puts the activation or residual in its kernel."""

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None,
        activation: Activation = "none",
        *,
        fused: bool = True,
    ) -> None:
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 256)
        self._bias, self._dtype, self._fused = bias, weight.dtype, fused
        self._afterwards: Activation = "none" if fused else activation
        inside = activation if fused else "none"
        self._post_op, self._algorithm = _POST_OPS.get(inside, (inside, ""))
        self._unary = torch.ops.mkldnn._linear_pointwise.default
        self._binary = torch.ops.mkldnn._linear_pointwise.binary
        self.nbytes = weight.nbytes

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        x = x.to(self._dtype)
        if self._fused and residual is not None and residual.dtype == self._dtype:
            added: Tensor = self._binary(x, residual, self._weight, self._bias, "add")
            return added
        y = self._unary(x, self._weight, self._bias, self._post_op, [], self._algorithm)
        return finish(y, self._afterwards, residual)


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


@cache
def largest_int8_weight() -> int:
    """The largest weight for which the int8 kernel is exact, or 0 if it is missing or slow.

    Without VNNI, x86 adds pairs of products in 16 bits, which overflow with weights above 63.
    """
    normal = partial(torch.randn, generator=torch.Generator().manual_seed(0))
    x, weight, bias = normal(24, 768), normal(768, 768), normal(768)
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
        calls = {"int8": partial(product(largest), rows), "fp32": partial(F.linear, x, weight)}
        # Many tries and a wide margin, so that noise on a busy machine rejects no good kernel.
        tries = (best_seconds(calls, 4) for _ in range(10))
        fast = any(seconds["int8"] < 1.5 * seconds["fp32"] for seconds in tries)
    except (AttributeError, RuntimeError):
        return 0
    return largest if fast else 0


def onednn_has_bf16() -> bool:
    """False also where ONEDNN_MAX_CPU_ISA limits oneDNN to an older instruction set."""
    try:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    except (AttributeError, RuntimeError):
        return False


def best_seconds(calls: Mapping[str, Callable[[], object]], tries: int) -> dict[str, float]:
    """Each call's shortest time. They take turns, so that a busy moment slows them alike."""
    # On one core, the thread's own clock leaves out the time that other programs take.
    clock = time.thread_time if torch.get_num_threads() == 1 else time.perf_counter
    best = dict.fromkeys(calls, math.inf)
    for _ in range(tries):
        for name, call in calls.items():
            start = clock()
            call()
            best[name] = min(best[name], max(clock() - start, 1e-9))
    return best
