"""What a caller should know, though it is no error."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notice:
    """A stable `code` for programs and a `message` for people."""

    code: str
    message: str
