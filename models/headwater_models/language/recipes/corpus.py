"""A language model's text, and its division into training, dev and test text."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

HELD_OUT_SHARE = 0.05  # for each of dev and test, up to HELD_OUT_CHARACTERS
HELD_OUT_CHARACTERS = 100_000
MIN_DOCUMENTS, MIN_CHARACTERS = 20, 500  # with less, nothing is held out by default


@dataclass(frozen=True, slots=True)
class Document:
    """A text to predict. In a pair it is the output, and `input` is not predicted."""

    text: str
    input: str | None = None


@dataclass(frozen=True)
class Corpus:
    train: list[Document]
    dev: list[Document]
    test: list[Document]
    continuous: bool
    """Whether the splits are parts of one running text, so that no end token follows them."""

    @property
    def pairs(self) -> bool:
        return self.train[0].input is not None


def split(
    documents: list[Document], *, continuous: bool, dev: float | None, test: float | None
) -> Corpus:
    """Hold out these fractions. The split depends only on the text, not the seed or method."""
    characters = sum(len(document.text) for document in documents)
    enough = characters >= MIN_CHARACTERS if continuous else len(set(documents)) >= MIN_DOCUMENTS
    usual = min(HELD_OUT_SHARE, HELD_OUT_CHARACTERS / characters) if enough else 0.0
    shares = (usual if dev is None else dev, usual if test is None else test)
    if continuous:
        return Corpus(*_split_text(documents[0].text, *shares), continuous=True)
    return Corpus(*_split_documents(documents, *shares), continuous=False)


def _split_text(
    text: str, dev: float, test: float
) -> tuple[list[Document], list[Document], list[Document]]:
    """Split in order: training text, then dev, then test."""
    last = _break_before(text, len(text), test)
    first = _break_before(text, last, dev)
    parts = (text[:first], text[first:last], text[last:])
    if not parts[0].strip():
        return [Document(text)], [], []
    train_part, dev_part, test_part = ([Document(part)] if part.strip() else [] for part in parts)
    return train_part, dev_part, test_part


def _break_before(text: str, stop: int, share: float) -> int:
    """The offset `share` of the text before `stop`, moved to a nearby line or word start."""
    length = round(share * len(text))
    wanted = max(0, stop - length)
    for mark in ("\n", " "):
        if length and (found := text.rfind(mark, max(0, wanted - length // 2), wanted)) >= 0:
            return found + 1
    return wanted


def _split_documents(
    documents: list[Document], dev: float, test: float
) -> tuple[list[Document], list[Document], list[Document]]:
    """By a hash: a document keeps its split as the file grows, and duplicates stay together."""
    keys = (d.text if d.input is None else d.input for d in documents)
    positions = np.array([line_hash(key) for key in keys]) / 2.0**64 + 0.5
    in_test, in_dev = positions < test, positions > 1 - dev
    # Chance may leave a small file with a split empty.
    in_test |= (positions == positions.min()) & (test > 0)
    in_dev |= (positions == positions.max()) & (dev > 0)
    if (in_test | in_dev).all():
        return documents, [], []
    train_part, dev_part, test_part = (
        [documents[row] for row in np.flatnonzero(chosen)]
        for chosen in (~(in_test | in_dev), in_dev & ~in_test, in_test)
    )
    return train_part, dev_part, test_part


def beginning(documents: Iterable[Document], characters: int) -> Iterator[Document]:
    """The documents' first `characters` characters of text."""
    for document in documents:
        if characters <= 0:
            return
        yield replace(document, text=document.text[:characters])
        characters -= len(document.text)


def size_in_bytes(documents: Iterable[Document]) -> int:
    return sum(len(document.text.encode()) for document in documents)


def line_hash(text: str) -> int:
    """Splits and stored fingerprints depend on this function, so it may never change."""
    digest = hashlib.blake2b(text.strip().encode(), digest_size=8).digest()
    return int.from_bytes(digest, "big", signed=True)
