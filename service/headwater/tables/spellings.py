"""Finds labels that may be one label spelled in several ways, such as `Yes` and `yes`."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping

_DECIMAL = re.compile(r"(?:\+|(-))?0*([0-9]+?)(?:\.([0-9]*?)0*)?")
_TENTH_SECTION = re.compile(r"[1-9][0-9]*\.10")  # follows 1.9, and is not 1.1


def normalize(label: str) -> str:
    """Ignores case, spacing, Unicode form, a final full stop, and a number's padding zeros."""
    text = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    if (number := _DECIMAL.fullmatch(text)) and not _TENTH_SECTION.fullmatch(text):
        return f"{number[1] or ''}{number[2]}.{number[3] or ''}".removesuffix(".")
    return text.removesuffix(".") if text[:-1].strip(".") else text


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
