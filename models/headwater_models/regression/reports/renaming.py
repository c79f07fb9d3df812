"""The names that a paper gives to terms, groups and responses."""

import re
from collections.abc import Mapping

from headwater_models.errors import InputError

PART = re.compile(r"(?:\[[^\]]*\]|[^:])+")  # of an interaction. A level may hold a colon
SUFFIX = re.compile(r"(.+?)(\[.*\]|\^\d+)", re.DOTALL)


class Renaming:
    """A key is a whole term, a part of an interaction, or a column without its level or power."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self._names, self._unused, self._seen = names, set(names), dict[str, None]()

    def __call__(self, term: str) -> str:
        self._seen[term] = None
        if not self._names or term in self._names:
            return self._whole(term)
        parts = PART.findall(term)
        renamed = [self._part(part) for part in parts]
        return term if renamed == parts else " × ".join(renamed)

    def check_all_used(self) -> None:
        if self._unused:
            from headwater_models.regression.design.terms import listing  # loads SciPy

            raise InputError(
                f"The table has no term {listing(sorted(self._unused))}. In `rename`, name some of "
                f"{listing(list(self._seen), 30)}.",
                code="unknown_column",
                param="rename",
            )

    def _whole(self, name: str) -> str:
        self._unused.discard(name)
        return self._names.get(name, name)

    def _part(self, part: str) -> str:
        match = None if part in self._names else SUFFIX.fullmatch(part)
        return self._whole(match[1]) + match[2] if match else self._whole(part)
