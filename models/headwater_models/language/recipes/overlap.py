"""Keeps copies and near copies of a text off both sides of a split.

The unit of comparison is a row, or a segment of a running text: a line, or part of a long line.
"""

import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, islice

import numpy as np
from numpy.typing import NDArray

from headwater_models.duplicates import copy_groups, copy_key
from headwater_models.language.recipes.corpus import Corpus, Document, line_hash
from headwater_models.supervision import Report

Fingerprints = NDArray[np.int64]
Flags = NDArray[np.bool_]

# Short lines, such as a play's speaker names, recur naturally. They count as copies only if such
# repeats are more than this share of the held-out text.
SHORT_BYTES, NATURAL_REPEATS = 24, 0.2
# The most training text that may be left out for repeating the test text, and again the dev text.
MAX_REMOVED_SHARE = 0.15
MAX_SEGMENT = 400  # characters
BATCH_UNITS, BATCH_CHARACTERS = 50_000, 4_000_000

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_WORD = re.compile(r"[^\s。！？]{0,100}[。！？\s]{0,100}")


def separate(corpus: Corpus, report: Report) -> Corpus:
    """A corpus in which no split holds a copy of another's text.

    Copies of held-out text are removed from the training text, those with fewest copies first. Once
    too much has been removed, held-out text that has copies is moved to the training text instead.
    """
    continuous = corpus.continuous
    test, dev = (list(_units(part, continuous)) for part in (corpus.test, corpus.dev))
    held, in_test = [*test, *dev], np.arange(len(test) + len(dev)) < len(test)
    if not held:
        return corpus
    groups, owners, sizes = _find_copies(held, corpus.train, continuous, report)
    # The characters of training text that repeat each group of held-out units.
    costs = np.bincount(owners[owners >= 0], sizes[owners >= 0], len(held))
    in_both = np.isin(groups, np.intersect1d(groups[in_test], groups[~in_test]))
    copied = _counted(held, (costs[groups] > 0) | in_both, continuous)
    repeats_test = in_both & ~in_test
    copies_each = costs // np.bincount(groups, [len(_key(unit)) for unit in held], len(held)).clip(
        1
    )

    cleared: list[int] = []  # the groups whose copies leave the training text
    for part in (in_test, ~in_test & ~repeats_test):
        wanted = np.unique(groups[part & copied])
        wanted = wanted[np.argsort(copies_each[wanted], kind="stable")]
        cleared += wanted[costs[wanted].cumsum() <= MAX_REMOVED_SHARE * sizes.sum()].tolist()
    stays = ~copied | (np.isin(groups, cleared) & ~repeats_test)
    returned = copied & ~np.isin(groups, cleared)

    train = corpus.train
    if copied.any():
        kept = compress(_units(train, continuous), ~np.isin(owners, cleared))
        train = _joined([*kept, *compress(held, returned)], continuous)
    return replace(
        corpus,
        train=train,
        dev=_joined(compress(held, stays & ~in_test), continuous),
        test=_joined(compress(held, stays & in_test), continuous),
    )


def without_copies(
    documents: Sequence[Document], others: Sequence[Document], continuous: bool, report: Report
) -> list[Document]:
    """The rows or segments of `documents` that are no copy or near copy of one in `others`."""
    if not (units := list(_units(documents, continuous))):
        return []
    groups, owners, _ = _find_copies(units, others, continuous, report)
    return _joined(
        compress(units, ~_counted(units, np.isin(groups, owners), continuous)), continuous
    )


def fingerprints(documents: Sequence[Document], report: Report) -> Fingerprints:
    """Sorted hashes that identify a text's lines without storing them."""
    total, done = sum(len(_key(document)) for document in documents), 0
    hashes = [np.zeros(0, np.int64)]
    for lines in _batches(line[0] for one in documents for line in _LINE.finditer(_key(one))):
        found = [copy_key(part) for line in lines for part in _segments(line) if part.strip()]
        found += [line_hash(line) for line in lines if line.strip()]
        hashes.append(np.array(found, np.int64))
        report((done := done + sum(map(len, lines))) / total)
    return np.unique(np.concatenate(hashes))


def unseen(documents: Sequence[Document], seen: Fingerprints, continuous: bool) -> list[Document]:
    """The segments that are not in `seen`, or the rows of which at least half is not."""

    def is_seen(key: int) -> bool:
        return bool(key in seen[np.searchsorted(seen, key) :][:1])

    def marked(document: Document) -> Iterator[tuple[str, bool]]:
        for line in _LINE.findall(_key(document)):
            known = is_seen(line_hash(line))  # the only hash that older versions stored
            yield from ((part, known or is_seen(copy_key(part))) for part in _segments(line))

    if continuous:
        copied = [known for document in documents for _, known in marked(document)]
    else:
        copied = [
            2 * sum(len(part) for part, known in marked(row) if known) > len(_key(row))
            for row in documents
        ]
    units = list(_units(documents, continuous))
    return _joined(
        compress(units, ~_counted(units, np.array(copied, bool), continuous)), continuous
    )


def _find_copies(
    held: list[Document], others: Sequence[Document], continuous: bool, report: Report
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """Each held unit's group; and for each unit of `others` its group, or -1, and its length.

    `others` are compared a batch at a time, so that memory does not grow with a large corpus.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    keys, total = [_key(unit) for unit in held], sum(len(_key(one)) for one in others)
    links, owners, sizes, done = [np.arange(len(keys))], [np.zeros(0, np.intp)], [0], 0
    for batch in _batches(map(_key, _units(others, continuous)), at_least=len(keys)):
        own, theirs = np.split(np.array(copy_groups([*keys, *batch])), [len(keys)])
        # Groups are numbered in order of appearance. Name each by its first held unit.
        first = np.append(np.unique(own, return_index=True)[1], -1)
        links.append(first[own])
        owners.append(first[theirs.clip(max=len(first) - 1)])
        sizes += map(len, batch)
        report((done := done + sum(map(len, batch))) / max(1, total))
    ends = (np.concatenate(links), np.tile(links[0], len(links)))
    groups = connected_components(coo_array((np.ones(len(ends[0])), ends)), directed=False)[1]
    return groups, np.append(groups, -1)[np.concatenate(owners)], np.array(sizes[1:], np.intp)


def _counted(units: list[Document], copied: Flags, continuous: bool) -> Flags:
    """`copied` without blank lines, and without short lines that only recur naturally."""
    if not continuous:
        return copied
    sizes = np.array([len(unit.text.strip().encode()) for unit in units], np.intp)
    natural = sizes[copied & (sizes < SHORT_BYTES)].sum() <= NATURAL_REPEATS * sizes.sum()
    return copied & (sizes >= (SHORT_BYTES if natural else 1))


def _key(document: Document) -> str:
    return document.text if document.input is None else document.input


def _units(documents: Sequence[Document], continuous: bool) -> Iterator[Document]:
    if not continuous:
        return iter(documents)
    lines = (line[0] for document in documents for line in _LINE.finditer(_key(document)))
    return (Document(part) for line in lines for part in _segments(line))


def _segments(line: str) -> Iterator[str]:
    """A long line is cut after sentences, and after one word in 32, chosen by its hash.

    The cuts depend only on the words, so two copies of a passage are cut alike wherever they lie.
    """
    start = 0
    for word in _WORD.finditer(line) if len(line) > MAX_SEGMENT else ():
        text, length = word[0].rstrip(), word.end() - start
        ends = text.endswith(tuple(".!?。！？")) or zlib.crc32(text.encode()) % 32 == 0
        if length and (ends or length > MAX_SEGMENT):
            yield line[start : word.end()]
            start = word.end()
    if start < len(line):
        yield line[start:]


def _joined(units: Iterable[Document], continuous: bool) -> list[Document]:
    if not continuous:
        return list(units)
    text = "".join(unit.text for unit in units)
    return [Document(text)] if text.strip() else []


def _batches(texts: Iterable[str], at_least: int = 1) -> Iterator[list[str]]:
    remaining = iter(texts)
    while batch := list(islice(remaining, at_least)):
        characters = sum(map(len, batch))
        for text in islice(remaining, BATCH_UNITS):
            batch.append(text)
            if (characters := characters + len(text)) >= BATCH_CHARACTERS:
                break
        yield batch
