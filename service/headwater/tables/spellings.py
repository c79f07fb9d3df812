"""Finds labels that may be one label spelled in several ways, such as `Yes` and `yes`."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

_DECIMAL = re.compile(r"(?:\+|(-))?0*([0-9]+?)(?:\.([0-9]*?)0*)?")
_CODE = re.compile(r"0[0-9]{2,}|[1-9][0-9]*\.10")  # agent 007 is not 7, nor section 1.10 1.1


def normalize(label: str) -> str:
    """Ignores case, spacing, Unicode form, a final full stop, and a number's padding zeros."""
    text = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    if (number := _DECIMAL.fullmatch(text)) and not _CODE.fullmatch(text):
        return f"{number[1] or ''}{number[2]}.{number[3] or ''}".removesuffix(".")
    return text.removesuffix(".") if text[:-1].strip(".") else text


def padding_matters(labels: Collection[str]) -> bool:
    """Whether labels such as `007` and `7` both occur, which shows that they are codes."""
    padded = (label for label in labels if label.startswith("0") and _CODE.fullmatch(label))
    return any(label.lstrip("0") in labels for label in padded)


def similar_groups(labels: Iterable[str]) -> list[list[str]]:
    """The groups of two or more distinct labels that normalize to the same text."""
    groups = defaultdict(list)
    for label in sorted(set(labels)):
        groups[normalize(label)].append(label)
    return [group for group in groups.values() if len(group) > 1]


def merged_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Maps each spelling in a group to the group's most frequent one."""
    merged: dict[str, str] = {}
    for group in similar_groups(counts):
        merged |= dict.fromkeys(group, max(group, key=lambda label: (counts[label], -len(label))))
    return merged


def respell(labels: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Maps each label that is not `known` to the only known label that is similar to it."""
    exact, similar = set(known), defaultdict(list)
    for label in exact:
        similar[normalize(label)].append(label)
    matches = {label: similar[normalize(label)] for label in set(labels) - exact}
    return {label: found[0] for label, found in matches.items() if len(found) == 1}
