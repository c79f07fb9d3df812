"""Notices: information in a successful reply, such as rows that were left out."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Notice:
    """A stable `code` for programs and a `message` for people."""

    code: str
    message: str
