"""Layers and heads in a request, which may be counted from either end."""

from headwater.errors import InvalidError


def from_start(index: int, count: int, param: str, name: str | None = None) -> int:
    """Check an index, and make a negative one non-negative. `name` is its field within `param`."""
    if not -count <= index < count:
        raise InvalidError(
            f"`{name or param}` runs from 0 to {count - 1} in this model, or from -{count} to -1 "
            f"counted from the end, and {index} is outside that.",
            code="out_of_range",
            param=param,
        )
    return index % count
