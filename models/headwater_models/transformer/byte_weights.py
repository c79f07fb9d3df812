"""Linear layers with int8 weights and accurate activations, for language models.

Generating reads every weight for each token, so smaller weights make it faster. Rounding the
activations to 8 bits as well would change the distribution. Three kernels compute with the same
rounded weights, each for the number of rows at which it is fastest.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from headwater_models.transformer.kernels import MANY, Candidates, Kernels, Rows, has_only_avx2
from headwater_models.transformer.linear import Activation, Affine, Linear, finish

# How much of an input's spread moves into its weights, which are then rounded more finely.
_MIGRATION = 0.4
# One input in this many gets a second byte for each of its weights.
_OUTLIER_SHARE = 8
# An outlier's weights may be this many times the size of the others'.
_OUTLIER_RANGE = 32
_SECOND_BYTE = 254
# One input in this many is too large to share the others' scale in an integer product.
_LARGEST_SHARE = 32
# The outputs in one row of the table: as many as AVX2's registers can accumulate at once.
_BLOCK = 96
# Bounds the temporary fp32 copy of a large layer, such as the head.
_DEQUANTIZED_AT_ONCE = 2**22

_ONE = Rows("1", 1, (1,))
_SEVERAL = Rows("2 to 63", 63, (8,))
_MORE = replace(MANY, description="64 or more")


@dataclass(frozen=True, eq=False)
class ByteWeights:
    """y = (x[:, columns]·gain)·levelsᵀ·scale + bias. An outlier input is in `columns` twice."""

    levels: Tensor  # (outputs, columns), int8
    columns: Tensor  # every input in order, then the outliers
    gain: Tensor  # (columns,)
    scale: Tensor  # (outputs,)
    bias: Tensor  # (outputs,)
    largest: Tensor  # the inputs that are usually largest after the gain

    @classmethod
    def of(cls, weight: Tensor, bias: Tensor | None, mean: Tensor, sd: Tensor) -> "ByteWeights":
        """`mean` and `sd` are those of each input, on sample texts."""
        inputs, size = weight.shape[1], weight.abs()
        # An input that hardly varied on the samples may vary more on other text.
        sd = sd.hypot(sd.median() / 2).clamp(min=1e-12)
        gain = size.mean(0).clamp(min=1e-12) ** (1 - _MIGRATION) / sd**_MIGRATION
        influence = size.div_(size.mean(1, True).clamp(min=1e-20)).amax(0) * sd
        outliers = influence.topk(inputs // _OUTLIER_SHARE).indices

        exact = torch.div(weight, gain, out=size)
        large = exact[:, outliers]
        scale = exact.abs().index_fill_(1, outliers, 0).amax(1)
        scale = scale.maximum(exact.abs().amax(1) / _OUTLIER_RANGE).clamp(min=1e-20) / 127
        stretch = (large.div_(scale[:, None]).abs().amax(0) / 127).clamp(min=1)
        gain[outliers] *= stretch
        exact.div_(scale[:, None])[:, outliers] = large.div_(stretch)
        levels = torch.cat([exact, (large - large.round()) * _SECOND_BYTE], dim=1).round_()
        columns = torch.cat([torch.arange(inputs), outliers])
        gain = torch.cat([gain, gain[outliers] / _SECOND_BYTE])
        # The bias cancels the weights' rounding error at the mean input.
        error = weight @ mean - levels @ (mean[columns] * gain) * scale
        bias = error if bias is None else bias + error
        largest = (gain[:inputs] * mean.hypot(sd)).topk(inputs // _LARGEST_SHARE).indices
        return cls(levels.to(torch.int8).contiguous(), columns, gain, scale, bias, largest)

    def first(self, outputs: int) -> "ByteWeights":
        if outputs >= len(self.scale):
            return self
        levels, scale, bias = (one[:outputs] for one in (self.levels, self.scale, self.bias))
        return replace(self, levels=levels, scale=scale, bias=bias)

    @cached_property
    def rounded(self) -> Tensor:
        """The weights that the kernels multiply by, in fp32."""
        wide = self.levels.float().mul_(self.gain).mul_(self.scale[:, None])
        inputs = int(self.columns.max()) + 1
        return wide[:, :inputs].index_add_(1, self.columns[inputs:], wide[:, inputs:].clone())

    @cached_property
    def table(self) -> Tensor:
        """(blocks, columns, 104): 96 outputs' levels plus 128, then an fp32 scale and offset."""
        padded = F.pad(self.levels, (0, 0, 0, -len(self.levels) % _BLOCK))
        blocks = (padded.view(torch.uint8) ^ 128).view(-1, _BLOCK, len(self.columns)).mT
        ends = torch.stack([self.gain, self.gain * -128], dim=1).view(torch.uint8)
        return torch.cat([blocks, ends.expand(len(blocks), -1, -1)], dim=2).contiguous()


def byte_linear(kernels: Kernels, affine: Affine, mean: Tensor, sd: Tensor) -> Linear:
    # A head's rows share a large common part, which would use up the levels.
    common = affine.weight.mean(0) if affine.role == "head" else None
    weight = affine.weight if common is None else affine.weight - common
    weights = ByteWeights.of(weight, affine.bias, mean, sd)

    def candidates(*names: str) -> Candidates:
        def maker(name: str) -> Callable[[Affine], Linear]:
            return lambda one: _KERNELS[name](weights.first(len(one.weight)), one.activation)

        return {name: maker(name) for name in names}

    several = candidates("fbgemm", "dequantized")
    # Without wider integer instructions, two int8 products take as long as one in fp32.
    more = candidates("dequantized", "fbgemm") if has_only_avx2() else several
    ranges = {_ONE: candidates("embedding bag", *several), _SEVERAL: several, _MORE: more}
    rounded = replace(affine, weight=weights.rounded, bias=weights.bias)
    layer = kernels.fastest(rounded, "int8 weights", ranges, tolerance=0.01)
    return layer if common is None else _WithCommonPart(layer, common[:, None])


class _Kernel:
    def __init__(self, weights: ByteWeights, activation: Activation) -> None:
        self._columns, self._gain = weights.columns, weights.gain
        self._scale, self._bias, self._activation = weights.scale, weights.bias, activation


class _TableKernel(_Kernel):
    def __init__(self, weights: ByteWeights, activation: Activation) -> None:
        super().__init__(weights, activation)
        # Two kernels may share the table. The one that builds it counts its memory.
        self.nbytes = 0 if "table" in vars(weights) else weights.table.nbytes
        self._table = weights.table


class BagLinear(_TableKernel):
    """For one row. Each block of outputs is a sum of the table's rows, weighted by the inputs."""

    def __init__(self, weights: ByteWeights, activation: Activation) -> None:
        super().__init__(weights, activation)
        blocks, columns, _ = self._table.shape
        self._bags = self._table.flatten(0, 1), *_bags(blocks, columns)
        # Multiplying by these repeats a row in fewer operators than `repeat` does.
        self._repeat = torch.ones(blocks, 1)
        self._operator = torch.ops.quantized.embedding_bag_byte_rowwise_offsets.default
        self._outputs = (1, len(self._scale)), (len(self._scale), 1)

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        inputs = x.index_select(1, self._columns) * self._repeat
        sums = self._operator(*self._bags, False, 0, False, inputs, None, True)
        y = torch.addcmul(self._bias, sums.as_strided(*self._outputs), self._scale)
        return finish(y, self._activation, residual)


class SplitLinear(_Kernel):
    """Each row is split into a high and a low part of 7 bits, for fbgemm's integer product.

    With 8 bits, AVX2's sums of two products would overflow. The few largest inputs would leave the
    others too few of those bits, so they are multiplied in fp32.
    """

    def __init__(self, weights: ByteWeights, activation: Activation) -> None:
        super().__init__(weights, activation)
        kept = ~torch.isin(weights.columns, weights.largest)
        self._columns, self._gain = weights.columns[kept], weights.gain[kept]
        levels = weights.levels.index_select(1, kept.nonzero()[:, 0])
        zeros = torch.zeros(len(self._scale), dtype=torch.long)
        with warnings.catch_warnings():  # fbgemm takes its weights in no other form
            warnings.filterwarnings("ignore", ".*quantized tensor creation functions")
            quantized = torch._make_per_channel_quantized_tensor(
                levels, self._scale.double(), zeros, 0
            )
        operators = torch.ops.quantized
        self._packed = operators.linear_prepack(quantized, None)
        self._operator = operators.linear_with_input_q_dq_qweight_dq_output_fp32.default
        self._large_inputs = weights.largest
        self._large = weights.rounded[:, weights.largest].T.contiguous()
        self.nbytes = levels.nbytes + self._large.nbytes

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        y = torch.addmm(self._bias, x.index_select(1, self._large_inputs), self._large)
        x = x.index_select(1, self._columns).mul_(self._gain)
        step = x.abs().amax(1, True).clamp_(min=1e-20).div_(63)
        high = x.div_(step).round()
        parts = torch.cat([high, x.sub_(high).mul_(126)])  # the operator rounds the low part
        high, low = self._operator(parts, 1.0, 64, self._packed).chunk(2)
        y.addcmul_(high.add_(low, alpha=1 / 126), step)
        return finish(y, self._activation, residual)


class DequantizedLinear(_TableKernel):
    """For many rows, whose fp32 product takes far longer than converting the weights for it."""

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        (rows, inputs), columns = x.shape, len(self._columns)
        x = x * self._gain[:inputs]
        # The table's levels are 128 too high. That is cheaper to take from y than from the weights.
        outliers = self._columns[inputs:]
        excess = x.sum(1, True) + x.index_select(1, outliers).sum(1, True) / _SECOND_BYTE
        y = x.new_empty(rows, len(self._scale))
        start = 0
        for blocks in self._table.split(max(_DEQUANTIZED_AT_ONCE // (columns * _BLOCK), 1)):
            levels = x.new_empty(columns, len(blocks), _BLOCK)
            levels = levels.copy_(blocks[:, :, :_BLOCK].transpose(0, 1)).flatten(1)
            first, second = levels.split([inputs, columns - inputs])
            first.index_add_(0, outliers, second, alpha=1 / _SECOND_BYTE)
            part = y[:, start : start + levels.shape[1]]
            torch.addmm(excess, x, first[:, : part.shape[1]], beta=-128, out=part)
            start += levels.shape[1]
        return finish(torch.addcmul(self._bias, y, self._scale, out=y), self._activation, residual)


class _WithCommonPart:
    def __init__(self, layer: Linear, common: Tensor) -> None:
        self._layer, self._common, self.nbytes = layer, common, layer.nbytes

    def __call__(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        return self._layer(x, residual).add_(x @ self._common)


_KERNELS: dict[str, Callable[[ByteWeights, Activation], Linear]] = {
    "embedding bag": BagLinear,
    "fbgemm": SplitLinear,
    "dequantized": DequantizedLinear,
}


@cache
def _bags(blocks: int, columns: int) -> tuple[Tensor, Tensor]:
    """Every row of a table, and where each block starts. Layers of one shape share these."""
    rows = torch.arange(blocks * columns + 1, dtype=torch.int32)
    return rows[:-1], rows[::columns].clone()
