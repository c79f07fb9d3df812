"""Chooses the kernel for each linear layer, and records why.

Every candidate is checked against `F.linear` on the layer's own weights. Those that agree are timed
with the layer's activation or residual, on as many rows and threads as they will have in use.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from headwater_models.streams import WIDEST_SMALL, WIDEST_STREAMED, plan_for, run_with_threads
from headwater_models.transformer.kernel_choice import KernelChoice
from headwater_models.transformer.linear import (
    Affine,
    Linear,
    PackedLinear,
    PlainLinear,
    best_seconds,
)

Candidates = Mapping[str, Callable[[Affine], Linear]]
"""Ways to make a layer, by the kernel's name. The first is the default."""
Agree = Callable[[str, Callable[[], tuple[str, str]]], tuple[str, str]]
"""Gives a described choice as another process made it, or else makes it with the function."""

# Another kernel replaces the default only if it is this much faster, so that noise seldom decides.
_MARGIN = 1.08
# It must also win a second, longer round.
_TRIES = (3, 8)
# A larger layer is tried on its first outputs only, which bounds the time that choosing takes.
_MOST_SAMPLED_WEIGHTS = 2**21
# With fewer weights a call's overhead outweighs its arithmetic, and torch's own is the smallest.
_FEWEST_PACKED_WEIGHTS = 2**16
_PRECISIONS = {torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}


@dataclass(frozen=True)
class Rows:
    """A range of batch sizes that one kernel serves."""

    description: str
    most: int
    timed: tuple[int, ...]
    """The sizes at which candidates are timed."""


FEW = Rows("up to 127", 127, (16,))
MANY = Rows("128 or more", 2**63, (256,))
ANY = Rows("any", MANY.most, FEW.timed + MANY.timed)


class ByRows:
    """Calls the first of its layers whose range holds the batch."""

    def __init__(self, layers: Sequence[tuple[int, Linear]]) -> None:
        self._layers = layers
        self.nbytes = sum(layer.nbytes for layer in {layer for _, layer in layers})

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        rows = x.shape[0]
        for most, layer in self._layers:
            if rows <= most:
                return layer(x, residual)
        raise ValueError(f"No kernel takes {rows} rows.")


class Kernels:
    """Makes one model's layers. Layers of the same shape and use share a choice.

    Kernels round differently, so training leaves `timed` off: a resumed job must get the same bits.
    `streamed` says that the model's large batches are split between streams, if it is narrow.
    """

    def __init__(
        self, *, timed: bool = False, streamed: bool = False, agree: Agree | None = None
    ) -> None:
        self._agree: Agree = agree or (lambda _, choose: choose())
        self._timed, self._streamed = timed, streamed
        self._chosen: dict[tuple[str, Rows], KernelChoice] = {}

    @property
    def choices(self) -> tuple[KernelChoice, ...]:
        return tuple(self._chosen.values())

    def linear(self, affine: Affine) -> Linear:
        """A floating-point layer, in the weight's dtype and on its device."""
        weight, precision = affine.weight, _PRECISIONS[affine.weight.dtype]
        if not weight.is_cpu or weight.numel() < _FEWEST_PACKED_WEIGHTS:
            reason = "too small to gain from packing" if weight.is_cpu else "the GPU's own product"
            self.record(affine, precision, "torch", reason)
            return PlainLinear(weight, affine.bias, affine.activation)
        # A small model can afford to keep its weights in two layouts.
        narrow = min(weight.shape) <= WIDEST_SMALL and affine.role != "head"
        ranges = {
            rows: _float_candidates(affine, rows) for rows in ((FEW, MANY) if narrow else (ANY,))
        }
        return self.fastest(affine, precision, ranges, 1e-4 if precision == "fp32" else 0.02)

    def fastest(
        self, affine: Affine, precision: str, ranges: Mapping[Rows, Candidates], tolerance: float
    ) -> Linear:
        """The best candidate for each range, of those within a relative error of `tolerance`."""
        description = _describe(affine, precision)
        made: dict[str, Linear] = {}
        layers = []
        for rows, candidates in ranges.items():
            if (description, rows) not in self._chosen:
                choose = partial(self._choose, _sample_of(affine), rows, candidates, tolerance)
                question = repr((description, rows, list(candidates), self._timed, self._streamed))
                name, reason = self._agree(question, choose)
                self._chosen[description, rows] = KernelChoice(
                    description, rows.description, name, reason
                )
            name = self._chosen[description, rows].kernel
            if name not in made:
                made[name] = candidates[name](affine)
            layers.append((rows.most, made[name]))
        return ByRows(layers) if len(made) > 1 else layers[0][1]

    def record(self, affine: Affine, precision: str, kernel: str, reason: str) -> None:
        """Report a kernel that was not chosen from candidates."""
        description = _describe(affine, precision)
        self._chosen[description, ANY] = KernelChoice(description, ANY.description, kernel, reason)

    def _choose(
        self, sample: Affine, rows: Rows, candidates: Candidates, tolerance: float
    ) -> tuple[str, str]:
        layers, faults = {}, []
        for name, make in candidates.items():
            try:
                layer = make(sample)
                if _error(layer, sample, min(rows.timed[0], 16)) <= tolerance:
                    layers[name] = layer
                else:
                    faults.append(f"{name} gave wrong results")
            except (AttributeError, RuntimeError):
                faults.append(f"{name} does not run on this machine")
            if layers and not self._timed:
                break
        if not layers:
            raise RuntimeError(f"No kernel can run {sample.name}: {'; '.join(faults)}.")
        default = next(iter(layers))
        if len(layers) == 1:
            return default, "; ".join(faults) or "the default for this CPU"
        for tries in _TRIES:
            times = [self._relative_times(layers, sample, count, tries) for count in rows.timed]
            cost = {name: sum(one[name] for one in times) for name in layers}
            best = min(cost, key=cost.__getitem__)
            chosen = best if cost[best] * _MARGIN < cost[default] else default
            if chosen == default:
                break
        others = (
            f"{name} took {cost[name] / cost[chosen]:.2f}×" for name in layers if name != chosen
        )
        return chosen, "; ".join([f"timed at load, where {' and '.join(others)} as long", *faults])

    def _relative_times(
        self, layers: Mapping[str, Linear], sample: Affine, rows: int, tries: int
    ) -> dict[str, float]:
        arguments, large = _arguments(sample, rows), rows > FEW.most
        calls = {name: partial(layer, *arguments) for name, layer in layers.items()}
        measure = partial(best_seconds, calls, tries if large else 2 * tries)
        if large and self._streamed and min(sample.weight.shape) <= WIDEST_STREAMED:
            seconds = run_with_threads(plan_for(torch.get_num_threads()).stream_threads, measure)
        else:
            seconds = measure()
        return {name: one / min(seconds.values()) for name, one in seconds.items()}


def has_only_avx2() -> bool:
    return torch.backends.cpu.get_cpu_capability() == "AVX2"


def _float_candidates(affine: Affine, rows: Rows) -> Candidates:
    """In the order of their usual speed. With AVX2 alone, a fused activation slows oneDNN."""
    candidates: Candidates = {
        "oneDNN fused": lambda one: PackedLinear(one.weight, one.bias, one.activation),
        "oneDNN": lambda one: PackedLinear(one.weight, one.bias, one.activation, fused=False),
        # BLAS is faster on weights that are stored by input.
        "torch": lambda one: PlainLinear(one.weight.T.contiguous().T, one.bias, one.activation),
    }
    order = list(candidates)
    if has_only_avx2() and affine.weight.dtype == torch.float32:
        packed = order[:2] if affine.activation == "none" else ["oneDNN", "oneDNN fused"]
        order = ["torch", *packed] if rows is MANY else [*packed, "torch"]
    if affine.activation == "none" and affine.role != "residual":
        order.remove("oneDNN fused")  # there is nothing to fuse
    return {name: candidates[name] for name in order}


def _describe(affine: Affine, precision: str) -> str:
    outputs, inputs = affine.weight.shape
    uses = [use for use in (affine.activation, affine.role) if use not in ("none", "inner")]
    return ", ".join([f"{outputs} × {inputs}", precision, *uses])


def _sample_of(affine: Affine) -> Affine:
    outputs = max(_MOST_SAMPLED_WEIGHTS // affine.weight.shape[1] // 384, 1) * 384
    return affine.rows(slice(outputs))


def _arguments(affine: Affine, rows: int) -> tuple[Tensor, Tensor | None]:
    outputs, inputs = affine.weight.shape
    normal = partial(torch.randn, generator=torch.Generator().manual_seed(0))
    residual = normal(rows, outputs).to(affine.weight.dtype) if affine.role == "residual" else None
    return normal(rows, inputs).to(affine.weight.dtype), residual


def _error(layer: Linear, affine: Affine, rows: int) -> float:
    x, residual = _arguments(affine, rows)
    bias = None if affine.bias is None else affine.bias.float()
    expected = PlainLinear(affine.weight.float(), bias, affine.activation)(x, residual)
    return float((layer(x, residual) - expected).norm() / expected.norm().clamp(min=1e-20))
