"""Which stretch of a long text a model sees when it scores each token."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Window:
    """Read tokens `start` to `stop`, and predict those from `first` to `stop`, both included."""

    start: int
    first: int
    stop: int


def sliding(
    first: int, length: int, size: int, stride: int, *, beyond: bool = False
) -> Iterator[Window]:
    """Windows that predict each of positions `first` to `length - 1` once, from left to right.

    They are those of transformers' guide to perplexity, except that where windows do not
    overlap, a window's first token is predicted from the window before and not left out.
    With `beyond`, the position after the last token is predicted too.
    """
    reach = size if stride == size else size - 1
    start = max(0, -(-(first - reach) // stride)) * stride
    while first < length + beyond:
        stop = length if beyond and length - start <= size else min(start + reach, length - 1)
        yield Window(start, first, stop)
        start, first = start + stride, stop + 1


def centered(position: int, length: int, size: int, stride: int) -> int:
    """Where the window starts that has most text on both sides of a masked `position`."""
    start = (position - (size - stride) // 2) // stride * stride
    return max(0, min(start, length - size))
