"""Double-double arithmetic: about 30 digits, as the unevaluated sum of two doubles."""

from dataclasses import dataclass

import numpy as np

from headwater_models.regression.numerics.blocks import Floats


@dataclass(frozen=True)
class Pair:
    high: Floats
    low: Floats

    @staticmethod
    def of(values: Floats | float) -> "Pair":
        high = np.asarray(values, dtype=np.float64)
        return Pair(high, np.zeros_like(high))

    @staticmethod
    def typed(values: Floats) -> "Pair":
        """The decimals of up to 15 digits that these doubles stand for, where there are any.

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
        return Pair(values, np.where(digits / scale == values, low, 0))

    def __add__(self, other: "Pair") -> "Pair":
        total = _sum(self.high, other.high)
        return _sum(total.high, total.low + (self.low + other.low))

    def __sub__(self, other: "Pair") -> "Pair":
        return self + Pair(-other.high, -other.low)

    def __mul__(self, other: "Pair") -> "Pair":
        product = _product(self.high, other.high)
        return _sum(product.high, product.low + (self.high * other.low + self.low * other.high))

    def __matmul__(self, other: "Pair") -> "Pair":
        """Ozaki, Ogita, Oishi and Rump 2012: slices so short that BLAS multiplies them exactly."""
        bits = (52 - max(self.high.shape[1], 1).bit_length()) // 2
        a1, a2, a3 = _slices(self.high, 1, bits)
        b1, b2, b3 = _slices(other.high, 0, bits)
        rest = a1 @ (b3 + other.low) + a2 @ (b2 + b3 + other.low) + (a3 + self.low) @ other.high
        return _sum(a1 @ b1, a1 @ b2) + _sum(a2 @ b1, rest)

    def scaled(self, exponent: int) -> "Pair":
        return Pair(np.ldexp(self.high, exponent), np.ldexp(self.low, exponent))

    def transposed(self) -> "Pair":
        return Pair(self.high.T, self.low.T)

    def column(self) -> "Pair":
        return Pair(self.high[:, None], self.low[:, None])


def _sum(a: Floats, b: Floats) -> Pair:
    """Knuth's error-free sum."""
    total = a + b
    part = total - a
    return Pair(total, (a - (total - part)) + (b - part))


def _product(a: Floats, b: Floats) -> Pair:
    """Dekker's error-free product."""
    product = a * b
    (a1, a2), (b1, b2) = _halves(a), _halves(b)
    return Pair(product, ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2)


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
