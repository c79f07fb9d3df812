"""Doubts: cells that could be read in more than one way, recorded when a file is uploaded.

The upload succeeds and lists each doubt as a notice. `Table` then refuses to return the cells for
a use that the doubt affects, so no consumer has to check.
"""

from dataclasses import dataclass
from typing import Literal

from headwater_models.notices import Notice

# `type` is the choice between numbers and categories, where the request does not make it.
Use = Literal["number", "category", "text", "type"]


@dataclass(frozen=True)
class Doubt:
    """`message` names the cells and the fix, and `option` is the upload option that settles it.
    A doubt concerns the whole column, unless one of the last three fields limits it."""

    code: str
    message: str
    option: str | None = None
    uses: tuple[Use, ...] = ("number", "category", "text")
    cells: tuple[str, ...] = ()
    """Only the rows that hold one of these texts."""
    rows: tuple[int, ...] = ()
    """Only these rows, counted from 1, when they are used together with others."""
    non_numbers: bool = False
    """Only the rows whose cell is neither a number nor a word for a missing one."""

    @property
    def notice(self) -> Notice:
        return Notice(self.code, self.message)
