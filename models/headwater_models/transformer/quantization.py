"""int8 linear layers, with outlier channels smoothed into the weights (Xiao et al. 2023).

No scale depends on a batch, so a text's result is independent of the other texts in it.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from headwater_models.transformer.byte_weights import byte_linear
from headwater_models.transformer.kernels import Kernels
from headwater_models.transformer.linear import (
    Activation,
    Affine,
    IntegerProduct,
    Linear,
    PlainLinear,
    largest_int8_weight,
)

# How much of a channel's range moves from the activations to the weights.
_MIGRATION = 0.7
# Values are clipped at this multiple of the range seen in calibration.
_MARGIN = 1.25
# Adding 1.5·2²³ rounds an fp32 number to an integer and leaves that in its lowest byte, in about
# half the time of `round` and a cast.
_ROUNDER = 1.5 * 2**23
_LOWEST: dict[Activation | None, float] = {
    "gelu": -0.171,
    "gelu_tanh": -0.171,
    "relu": 0.0,
    "silu": -0.279,
}


@dataclass(frozen=True)
class Ranges:
    """Statistics of each input channel of a layer, from calibration."""

    low: Tensor
    high: Tensor
    mean: Tensor
    sd: Tensor


class Quantizer:
    """Run sample texts through a network of `observed` layers, then build one of `quantized`.

    With `weights_only`, activations are not rounded to 8 bits, and the vocabulary head is included.
    """

    def __init__(self, kernels: Kernels | None = None, *, weights_only: bool = False) -> None:
        if not largest_int8_weight():
            raise ValueError("This CPU has no int8 kernel that is both exact and fast.")
        self._kernels, self._weights_only = kernels or Kernels(), weights_only
        self._ranges: dict[str, Ranges] = {}

    def observed(self, affine: Affine) -> Linear:
        if affine.role == "head":  # only its inputs matter, so it computes one output
            return _Observer(PlainLinear(affine.weight[:1], None), affine.name, self._ranges)
        layer = PlainLinear(affine.weight, affine.bias, affine.activation)
        return _Observer(layer, affine.name, self._ranges)

    def quantized(self, affine: Affine) -> Linear:
        if self._weights_only:
            ranges = self._ranges[affine.name]
            return byte_linear(self._kernels, affine, ranges.mean, ranges.sd)
        if affine.role == "head":
            return self._kernels.linear(affine)
        reason = "weights and activations have 8 bits"
        if largest_int8_weight() < 127:
            reason = "weights have 7 bits, as 8 would overflow on a CPU without VNNI"
        self._kernels.record(affine, "int8", "oneDNN", reason)
        # After an activation some tokens are hundreds of times larger, so each needs a scale.
        layer = FixedScaleLinear if affine.follows is None else RowScaleLinear
        return layer(affine, self._ranges[affine.name])


@dataclass
class _Observer:
    layer: Linear
    name: str
    ranges: dict[str, Ranges]
    nbytes: int = 0

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        self.ranges[self.name] = Ranges(x.amin(0), x.amax(0), x.mean(0), x.std(0, correction=0))
        return self.layer(x, residual)


class FixedScaleLinear:
    """Scales fixed in calibration, so that rescaling, bias and activation fuse with the product."""

    def __init__(self, affine: Affine, ranges: Ranges) -> None:
        middle = (ranges.low + ranges.high) / 2
        smoothing = _smoothing(affine.weight, ranges.high - middle)
        step = (
            smoothing * ((ranges.high - middle) / smoothing).max().clamp(min=1e-6) * _MARGIN / 127
        )
        shift = (middle / step).round()
        weight, scale, bias = _quantize(affine, step, shift * step, ranges.mean)
        self._gain, self._offset = 1 / step, _ROUNDER + 128 - shift
        self._product = IntegerProduct(weight, scale, 128, bias, affine.activation)
        self.nbytes = weight.nbytes

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        levels = torch.addcmul(self._offset, x, self._gain).clamp_(_ROUNDER, _ROUNDER + 255)
        y = self._product(_lowest_bytes(levels))
        return y if residual is None else y.add_(residual)


class RowScaleLinear:
    """A scale for each token, so that nothing is clipped. It overwrites its input."""

    def __init__(self, affine: Affine, ranges: Ranges) -> None:
        # An unsigned range from the activation's minimum has one more bit than a signed one.
        self._signed = affine.follows not in _LOWEST
        origin = torch.full_like(ranges.low, _LOWEST.get(affine.follows, 0))
        smoothing = _smoothing(affine.weight, (ranges.high - origin).maximum(origin - ranges.low))
        weight, scale, self._bias = _quantize(affine, smoothing, origin, ranges.mean)
        zero = 128 if self._signed else 0
        self._gain, self._offset = 1 / smoothing, -origin / smoothing
        self._rounder = torch.full_like(origin, _ROUNDER + zero)
        self._product = IntegerProduct(weight, scale, zero, None, "none")
        self.nbytes = weight.nbytes

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        torch.addcmul(self._offset, x, self._gain, out=x)
        step = x.abs().amax(1, True).div_(127) if self._signed else x.amax(1, True).div_(255)
        torch.addcdiv(self._rounder, x, step.clamp_(min=1e-20), out=x)
        y = self._product(_lowest_bytes(x))
        torch.addcmul(self._bias, y, step, out=y)
        return y if residual is None else y.add_(residual)


def _smoothing(weight: Tensor, spread: Tensor) -> Tensor:
    # A channel with a small range in calibration may have a larger one on other text.
    spread = spread.clamp(min=max(float(spread.median()), float(spread.max()) * 1e-3, 1e-6))
    return spread**_MIGRATION / weight.abs().amax(0).clamp(min=1e-6) ** (1 - _MIGRATION)


def _quantize(
    affine: Affine, unit: Tensor, origin: Tensor, mean: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """int8 weights, each output's scale, and the bias, for inputs given as (x - origin) / unit."""
    exact = affine.weight * unit
    scale = exact.abs().amax(1).clamp(min=1e-20) / largest_int8_weight()
    weight = exact.div_(scale[:, None]).round_()
    # The bias cancels the weights' rounding error at the mean input.
    bias = affine.weight @ mean - weight @ ((mean - origin) / unit) * scale
    return weight.to(torch.int8), scale, bias if affine.bias is None else bias + affine.bias


def _lowest_bytes(rounded: Tensor) -> Tensor:
    return rounded.view(torch.int32).to(torch.uint8)
