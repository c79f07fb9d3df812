"""Splits label cells into labels: lists, vectors of ones and zeros, and joined labels."""

import ast
import re
import warnings
from collections.abc import Collection, Mapping, Sequence

from headwater.errors import InvalidError
from headwater.tables.table import quoted

Labels = tuple[str, ...]

_BRACKETS = re.compile(r"\[(.*)\]|c\((.*)\)", re.DOTALL)
_NUMBERS = re.compile(r"[-+0-9.eE,\s]*")
FLAGS = {"1": True, "1.": True, "1.0": True, "true": True}
FLAGS |= {"0": False, "0.": False, "0.0": False, "false": False}
_LIST_KEYS = ("choices", "labels", "label", "cats", "tags")
# Other tools join labels with these. The weak ones are also common inside a label.
_STRONG_SEPARATORS, _WEAK_SEPARATORS = ("|", "#", ";", ","), ("/", "+", "&", " ")


def parse_list(cell: str) -> Labels | None:
    """The items of a list as JSON, Python, NumPy or R prints it; None for any other cell."""
    brackets = _BRACKETS.fullmatch(cell)
    inside = brackets and (brackets[1] or brackets[2] or "")
    if inside is not None and _NUMBERS.fullmatch(inside):
        return tuple(inside.replace(",", " ").split())
    if inside is None and cell[0] not in "({":
        return None
    # NumPy leaves out the commas, and Python would join its strings into one.
    source = re.sub(r"""(?<=[^,\s]['"])\s+(?=['"])""", ", ", f"[{inside}]" if inside else cell)
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(source)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return tuple(inside.split(",")) if inside and "," in inside else None
    if isinstance(value, dict) and len(value) == 1:
        value = next((value[key] for key in _LIST_KEYS if key in value), value)
    if not isinstance(value, list | tuple | set | dict):
        return (value,) if cell[0] == "{" and isinstance(value, str) else None
    if isinstance(value, dict) or not all(isinstance(item, str | int | float) for item in value):
        raise _bad_labels(f"{quoted([cell])} is not a flat list of labels", "Write a list of names")
    return tuple(map(str, value))


def split_cells(cells: Collection[str], separators: Sequence[str]) -> dict[str, Labels]:
    """Each distinct cell's labels. Vectors of ones and zeros give labels by position."""
    pattern = "|".join(map(re.escape, separators))
    items = {}
    for cell in cells:
        found = parse_list(cell)
        parts = re.split(pattern, cell) if found is None else found
        items[cell] = tuple(filter(None, map(str.strip, parts)))
    return _by_position(items) or {cell: tuple(sorted(set(p))) for cell, p in items.items()}


def _by_position(items: Mapping[str, Labels]) -> dict[str, Labels] | None:
    lengths = {len(vector) for vector in items.values()}
    entries = {entry.lower() for vector in items.values() for entry in vector}
    if len(lengths) != 1 or max(lengths) < 2:
        return None
    if entries <= FLAGS.keys():
        return {
            cell: tuple(sorted(str(at) for at, entry in enumerate(vector) if FLAGS[entry.lower()]))
            for cell, vector in items.items()
        }
    if all(re.fullmatch(r"[01]|-?[0-9]*\.[0-9]*(e-?[0-9]+)?", entry) for entry in entries):
        cause = f"{quoted(list(items)[:1])} is a vector of scores"
        raise _bad_labels(cause, "Give each row its labels, or a vector of ones and zeros")
    return None


def check_separator(labels: Collection[str], numeric: bool, fix: str) -> None:
    """Raises if some of the distinct `labels` seem to be others joined together."""
    known = set(labels)
    for separator in (",",) if numeric else _STRONG_SEPARATORS + _WEAK_SEPARATORS:
        split = {label: [part.strip() for part in label.split(separator)] for label in known}
        joined = {label: parts for label, parts in split.items() if len(parts) > 1 and all(parts)}
        whole = [label for label, parts in joined.items() if known.issuperset(parts)]
        if numeric:  # `1,5` among `1` and `5` is a rating, but `6,15` beside `2,7` is a pair
            endings = {joined[label][-1] for label in whole}
            long = any(len(parts) > 2 for parts in joined.values())
            pairs = 2 * len(whole) > len(joined) and endings - {"5"}
            suspects = list(joined) if long or pairs else []
        elif separator in _STRONG_SEPARATORS:
            suspects = _sharing_parts(joined, known)
        else:
            flags = all(part in FLAGS for parts in joined.values() for part in parts)
            suspects = list(joined) if flags else whole
        if suspects:
            raise InvalidError(
                f"Labels such as {quoted(sorted(suspects), 3)} may be several labels joined by "
                f'{quoted([separator])}. If so, set `label_separator` to "{separator}". {fix}',
                code="ambiguous_labels",
                param="label_separator",
            )


def _sharing_parts(joined: Mapping[str, list[str]], known: set[str]) -> list[str]:
    """The labels with a part that also occurs alone, or both first and later. The levels of a
    hierarchy, as in `food#price` and `food#quality`, do neither."""
    firsts = {parts[0] for parts in joined.values()}
    shared = known | {part for parts in joined.values() for part in parts[1:] if part in firsts}
    return [label for label, parts in joined.items() if not shared.isdisjoint(parts)]


def _bad_labels(cause: str, fix: str) -> InvalidError:
    return InvalidError(f"The label {cause}. {fix}.", code="bad_label", param="label_column")
