"""Finding copies and near copies of texts, so that a split keeps them on one side."""

import hashlib
import html
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from headwater_models.batching import batches

Text = str | tuple[str | None, ...]  # one text, or the texts of one row in any order

SHINGLE = 5  # characters
SHORTEST_NEAR_COPY = 16  # characters; in a shorter text, any change is a large part of it
BANDS, BAND_WIDTH = 20, 3
# Jaccard similarities. A group that grows too large under one is split again under the next.
SIMILARITIES = (0.6, 0.75, 0.9)
LARGEST_GROUP = 50
_CHARACTERS_AT_ONCE = 2**16


class _WordCharacters(dict[int, int | None]):
    """A `str.translate` table that keeps letters, digits and vowel signs, and drops accents."""

    def __missing__(self, code: int) -> int | None:
        decoration = 0x300 <= code <= 0x36F or 0xFE00 <= code <= 0xFE0F
        kept = unicodedata.category(chr(code))[0] in "LNM" and not decoration
        self[code] = code if kept else None
        return self[code]


_WORD_CHARACTERS = _WordCharacters()


def copy_key(text: Text) -> int:
    """Equal for texts that differ only in case, spacing, punctuation, symbols, accents or encoding.

    Versions store these 64-bit keys, so the function may never change.
    """
    digest = hashlib.blake2b(_normalized(text).encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def copy_groups(texts: Iterable[Text]) -> list[int]:
    """A group number for each text, from 0 in order of first appearance, in near-linear time.

    Texts with one `copy_key` always share a group. So do texts that share most of their character
    5-grams, unless they are so many that they are a template rather than copies of one text.
    """
    numbers: dict[str, int] = {}
    distinct = [numbers.setdefault(_normalized(text), len(numbers)) for text in texts]
    groups = np.arange(len(numbers))
    long = np.flatnonzero([len(text) >= SHORTEST_NEAR_COPY for text in numbers])
    if len(long) > 1:
        signatures = _minhashes([text for text in numbers if len(text) >= SHORTEST_NEAR_COPY])
        largest = min(LARGEST_GROUP, max(3, len(numbers) // 10))
        groups[long] = len(numbers) + _clusters(signatures, largest)
    renumbered: dict[int, int] = {}
    return [renumbered.setdefault(group, len(renumbered)) for group in groups[distinct].tolist()]


def _normalized(text: Text) -> str:
    if not isinstance(text, str):
        return "\n".join(sorted(_normalized(side) for side in text if side is not None))
    folded = unicodedata.normalize("NFKD", html.unescape(text)).casefold()
    # A text made only of symbols, such as an emoticon, keeps them.
    return folded.translate(_WORD_CHARACTERS) or "".join(folded.split())


def _minhashes(texts: Sequence[str]) -> NDArray[np.uint16]:
    """(texts, hashes). Two rows agree in about the Jaccard similarity of the texts' shingles."""
    multipliers = np.random.RandomState(0).randint(2**32, size=BANDS * BAND_WIDTH, dtype="u4") | 1
    signatures = np.empty((len(texts), len(multipliers)), dtype=np.uint16)
    for batch in batches([len(text) for text in texts], _CHARACTERS_AT_ONCE):
        # Each text wraps around to its start, so that no shingle reaches into the next text.
        wrapped = [texts[at] + texts[at][: SHINGLE - 1] for at in batch]
        ends = np.cumsum([len(text) for text in wrapped])
        codes = np.frombuffer("".join(wrapped).encode("utf-32-le", "surrogatepass"), dtype="<u4")
        shingles = np.zeros(len(codes), dtype=np.uint32)
        for offset in range(SHINGLE):
            shingles = (shingles ^ np.roll(codes, -offset)) * multipliers[offset]
            shingles ^= shingles >> 15
        spans = np.column_stack([np.r_[0, ends[:-1]], ends - SHINGLE + 1]).ravel()
        minima = [np.minimum.reduceat(shingles * factor, spans)[::2] for factor in multipliers]
        signatures[batch] = np.column_stack(minima).astype(np.uint16)
    return signatures


def _clusters(signatures: NDArray[np.uint16], largest: int) -> NDArray[np.intp]:
    """Connected components of similar rows, found by locality-sensitive hashing."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    found = []
    for band in np.hsplit(signatures, BANDS):
        order = np.lexsort(band.T)
        pairs = np.stack([order[:-1], order[1:]])[:, (np.diff(band[order], axis=0) == 0).all(1)]
        agreement = (signatures[pairs[0]] == signatures[pairs[1]]).mean(1)
        similar = agreement >= SIMILARITIES[0]
        found.append((pairs[:, similar].astype(np.int32), agreement[similar].astype(np.float32)))
    pairs, agreement = (np.concatenate(parts, axis=-1) for parts in zip(*found, strict=True))
    for stricter in (*SIMILARITIES[1:], np.inf, np.inf):
        graph = coo_array((agreement, tuple(pairs)), shape=(len(signatures),) * 2)
        clusters = connected_components(graph, directed=False)[1]
        sizes = np.bincount(clusters)
        if sizes.max() <= largest:
            break
        kept = (sizes[clusters[pairs[0]]] <= largest) | (agreement >= stricter)
        pairs, agreement = pairs[:, kept], agreement[kept]
    return np.asarray(clusters, dtype=np.intp)
