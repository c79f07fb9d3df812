"""A language model's text, and its division into training, dev and test text."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from headwater_models.notices import Notice

HELD_OUT_SHARE = 0.05  # for each of dev and test, up to HELD_OUT_CHARACTERS
HELD_OUT_CHARACTERS = 100_000
MIN_DOCUMENTS, MIN_CHARACTERS = 20, 500  # with less, nothing is held out by default
BLOCK_LINES = 20

Fingerprints = NDArray[np.int64]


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
    positions = np.array([_hash(key) for key in keys]) / 2.0**64 + 0.5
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


def fingerprints(documents: Sequence[Document]) -> Fingerprints:
    """The sorted hashes of all lines, which identify the text without storing it."""
    hashes = (_hash(line) for document in documents for line in _lines(document))
    return np.unique(np.fromiter(hashes, np.int64))


def unseen(documents: Sequence[Document], seen: Fingerprints, continuous: bool) -> list[Document]:
    """The documents, or the parts of a running text, that consist mostly of unseen lines."""
    if not continuous:
        return [document for document in documents if _is_new(document, seen)]
    stretches = []
    for document in documents:
        stretch = ""
        for block in _blocks(document.text):
            if _is_new(Document(block), seen):
                stretch += block
            else:
                stretches.append(stretch)
                stretch = ""
        stretches.append(stretch)
    return [Document(stretch) for stretch in stretches if stretch.strip()]


def overlap_notices(corpus: Corpus, seen: Fingerprints) -> list[Notice]:
    whole = sum(len(document.text) for document in corpus.test)
    new = sum(len(document.text) for document in unseen(corpus.test, seen, corpus.continuous))
    if new >= 0.99 * whole:
        return []
    return [
        Notice(
            "test_overlap",
            f"{1 - new / whole:.0%} of the test text repeats the training or dev text, so the "
            "metrics flatter the model. Remove the repeats, or give a test_dataset without them.",
        )
    ]


def _is_new(document: Document, seen: Fingerprints) -> bool:
    lines = list(_lines(document))
    hashes = np.array([_hash(line) for line in lines], np.int64)
    known = np.searchsorted(seen, hashes, "right") > np.searchsorted(seen, hashes, "left")
    sizes = np.array([len(line) for line in lines])
    return bool(sizes[known].sum() <= sizes.sum() / 2)


def _blocks(text: str) -> Iterator[str]:
    lines = text.splitlines(keepends=True)
    for start in range(0, len(lines), BLOCK_LINES):
        yield "".join(lines[start : start + BLOCK_LINES])


def _lines(document: Document) -> Iterator[str]:
    if document.input is not None:
        return iter([document.input])
    return filter(None, map(str.strip, document.text.splitlines()))


def _hash(text: str) -> int:
    digest = hashlib.blake2b(text.strip().encode(), digest_size=8).digest()
    return int.from_bytes(digest, "big", signed=True)
