"""The context windows in which the tokens of a long text are scored."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Window:
    """The input is `ids[start:stop]`, and it predicts positions `first` to `stop` inclusive."""

    start: int
    first: int
    stop: int


def sliding(
    first: int, length: int, size: int, stride: int, *, predict_next: bool = False
) -> Iterator[Window]:
    """Windows that predict each of positions `first` to `length - 1` once, from left to right.

    They follow transformers' guide to perplexity, except that where windows do not overlap, a
    window's first token is predicted from the previous window and not skipped. With `predict_next`,
    the position after the last token is predicted too.
    """
    reach = size if stride == size else size - 1
    start = max(0, -(-(first - reach) // stride)) * stride
    while first < length + predict_next:
        stop = length if predict_next and length - start <= size else min(start + reach, length - 1)
        yield Window(start, first, stop)
        start, first = start + stride, stop + 1


def centered(position: int, length: int, size: int, stride: int) -> int:
    """The start of the window that has `position` nearest to its middle."""
    start = (position - (size - stride) // 2) // stride * stride
    return max(0, min(start, length - size))
