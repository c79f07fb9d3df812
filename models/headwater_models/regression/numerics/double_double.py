"""Double-double arithmetic: about 30 digits, as the unevaluated sum of two doubles."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from headwater_models.regression.numerics.blocks import Floats


@dataclass(frozen=True)
class DoubleDouble:
    high: Floats
    low: Floats

    @staticmethod
    def of(values: Floats | float) -> "DoubleDouble":
        high = np.asarray(values, dtype=np.float64)
        return DoubleDouble(high, np.zeros_like(high))

    @staticmethod
    def from_decimals(values: Floats) -> "DoubleDouble":
        """The exact decimals of up to 15 digits that these doubles were parsed from, if any.

        0.1 in a file means one tenth. Rounding it to binary alone costs an ill-conditioned fit
        several digits.
        """
        size = np.abs(values)
        places = 14 - np.floor(np.log10(size, where=size > 0, out=np.zeros_like(size)))
        usable = (places > 0) & (places <= 22)  # 10^22 is the last exact power of ten
        scale = 10.0 ** np.where(usable, places, 0)
        scaled = _product(np.where(usable, values, 0), scale)
        digits = np.rint(scaled.high)
        low = ((digits - scaled.high) - scaled.low) / scale
        return DoubleDouble(values, np.where(digits / scale == values, low, 0))

    def __add__(self, other: "DoubleDouble") -> "DoubleDouble":
        total = _sum(self.high, other.high)
        return _sum(total.high, total.low + (self.low + other.low))

    def __sub__(self, other: "DoubleDouble") -> "DoubleDouble":
        return self + other.map(np.negative)

    def __mul__(self, other: "DoubleDouble") -> "DoubleDouble":
        product = _product(self.high, other.high)
        return _sum(product.high, product.low + (self.high * other.low + self.low * other.high))

    def __matmul__(self, other: "DoubleDouble") -> "DoubleDouble":
        """Ozaki, Ogita, Oishi and Rump 2012: slices so short that BLAS multiplies them exactly."""
        bits = (52 - max(self.high.shape[1], 1).bit_length()) // 2
        a1, a2, a3 = _slices(self.high, 1, bits)
        b1, b2, b3 = _slices(other.high, 0, bits)
        rest = a1 @ (b3 + other.low) + a2 @ (b2 + b3 + other.low) + (a3 + self.low) @ other.high
        return _sum(a1 @ b1, a1 @ b2) + _sum(a2 @ b1, rest)

    def map(self, function: Callable[[Floats], Floats]) -> "DoubleDouble":
        """Apply an exact operation, such as a transpose, to both parts."""
        return DoubleDouble(function(self.high), function(self.low))


def _sum(a: Floats, b: Floats) -> DoubleDouble:
    """Knuth's error-free sum."""
    total = a + b
    part = total - a
    return DoubleDouble(total, (a - (total - part)) + (b - part))


def _product(a: Floats, b: Floats) -> DoubleDouble:
    """Dekker's error-free product."""
    product = a * b
    (a1, a2), (b1, b2) = _halves(a), _halves(b)
    return DoubleDouble(product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2)


def _halves(values: Floats) -> tuple[Floats, Floats]:
    spread = (2.0**27 + 1) * values
    high = spread - (spread - values)
    return high, values - high


def _slices(matrix: Floats, axis: int, bits: int) -> tuple[Floats, Floats, Floats]:
    """Three parts that add up to `matrix`; along `axis`, the first two hold `bits` bits each."""
    _, exponent = np.frexp(np.abs(matrix).max(axis=axis, keepdims=True, initial=0))
    anchor = np.ldexp(1.5, exponent + (52 - bits))
    first = (matrix + anchor) - anchor
    rest = matrix - first
    anchor = np.ldexp(anchor, -bits)
    second = (rest + anchor) - anchor
    return first, second, rest - second
