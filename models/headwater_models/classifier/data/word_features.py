"""The features of a fast stage: a text's words, word pairs and runs of four characters.

A feature is known only by its hash. Versions store these, so the functions may never change.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from headwater_models.batching import chunk_by_cost

Keys = NDArray[np.int64]
Floats = NDArray[np.float32]

RUN = 4
KIND_WEIGHTS = np.array([0.6, 0.7, 0.8], np.float32)  # of words, pairs and runs
NO_WORDS = -2  # the familiarity of an empty text
# A key is a kind above a hash. Within a chunk of texts, the text's position goes above both.
_HASH_BITS, _KEY_BITS = 42, 44
_CHARACTERS_AT_ONCE = 2**15
_BASE = 0x9E3779B97F4A7C15
# Thai, Lao, Tibetan, Burmese, Khmer, Chinese and Japanese have no spaces. Each of their characters
# counts as a word, as does each punctuation mark, symbol and emoji.
_ALONE = (
    r"\x00-/:-@\[-`{-\xbf\u0e00-\u109f\u1780-\u17ff\u2000-\u2bff\u2e80-\u9fff\U0001f000-\U0003ffff"
)
_WORD = re.compile(rf"[^\s{_ALONE}]+|\S")


@dataclass(frozen=True)
class Features:
    """The distinct features of some texts, sorted by text."""

    texts: int
    owners: NDArray[np.int64]
    """The position of each feature's text."""
    keys: Keys

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Features":
        owners, keys, start = [np.empty(0, np.int64)], [np.empty(0, np.int64)], 0
        for chunk in chunk_by_cost(map(_spaced, texts), len, _CHARACTERS_AT_ONCE):
            found = _hashed(chunk)
            owners.append((found >> _KEY_BITS) + start)
            keys.append(found & (2**_KEY_BITS - 1))
            start += len(chunk)
        return cls(len(texts), np.concatenate(owners), np.concatenate(keys))

    def take(self, rows: Sequence[int]) -> "Features":
        """Those of the texts at these positions, which ascend."""
        places = np.full(self.texts, -1)
        places[rows] = np.arange(len(rows))
        owners = places[self.owners]
        return Features(len(rows), owners[owners >= 0], self.keys[owners >= 0])


@dataclass(frozen=True)
class Vocabulary:
    keys: Keys
    """In ascending order."""
    idf: Floats
    """The inverse document frequency of each key and, last, that of any other."""

    @classmethod
    def of(cls, features: Features, size: int) -> "Vocabulary":
        """The commonest features, without the pairs and runs that only one text has."""
        keys, counts = np.unique(features.keys, return_counts=True)
        kept = np.flatnonzero((counts > 1) | (keys >> _HASH_BITS == 0))
        kept = np.sort(kept[np.argsort(-counts[kept], kind="stable")[:size]])
        idf = 1 + np.log((1 + features.texts) / (1 + np.r_[counts[kept], 1]))
        return cls(keys[kept], idf.astype(np.float32))

    def weigh(self, features: Features) -> tuple[csr_array, Floats]:
        """TF-IDF, (texts, keys), and each text's familiarity.

        Each kind of feature is scaled to a length of its own. Unknown features count towards that
        length, so the known ones of an unfamiliar text weigh little. Familiarity is the share of
        the squared length that is known, less a margin that is wide where features are few.
        """
        size, kinds = len(self.keys), features.keys >> _HASH_BITS
        columns = self.keys.searchsorted(features.keys)
        known = columns < size
        known[known] = self.keys[columns[known]] == features.keys[known]
        values = self.idf[np.where(known, columns, size)]
        groups = features.owners * len(KIND_WEIGHTS) + kinds
        values *= KIND_WEIGHTS[kinds] / np.sqrt(np.bincount(groups, np.square(values)))[groups]
        values, owners = values[known], features.owners[known]
        starts = owners.searchsorted(np.arange(features.texts + 1))
        parts = values, columns[known].astype(np.int32), starts.astype(np.int32)
        shares = np.bincount(owners, np.square(values), features.texts)
        counts = np.bincount(features.owners, minlength=features.texts)
        familiarity = shares / np.square(KIND_WEIGHTS).sum() + NO_WORDS / np.sqrt(counts + 1)
        return csr_array(parts, shape=(features.texts, size)), familiarity.astype(np.float32)


def _spaced(text: str) -> str:
    """The words in lower case, with a space on both sides of each."""
    return " ".join(["", *_WORD.findall(unicodedata.normalize("NFKC", text).casefold()), ""])


def _hashed(texts: list[str]) -> Keys:
    """Every feature is a substring, whose polynomial hash is a difference of two running sums."""
    codes = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")
    owners = np.repeat(np.arange(len(texts)), [len(text) for text in texts])
    spaces, runs = np.flatnonzero(codes == ord(" ")), np.arange(len(codes) - RUN + 1)
    firsts = spaces[:-1], spaces[:-2], runs
    first, last = np.concatenate(firsts), np.concatenate([spaces[1:], spaces[2:], runs + RUN - 1])
    kinds = np.repeat(np.arange(len(firsts)), [len(one) for one in firsts])

    powers, inverses = (
        np.full(len(codes), factor, np.uint64).cumprod()
        for factor in (_BASE, pow(_BASE, -1, 2**64))
    )
    terms = codes * powers
    sums = terms.cumsum()
    hashes = (sums[last] - sums[first] + terms[first]) * inverses[first] * np.uint64(_BASE)
    keys = (hashes >> np.uint64(64 - _HASH_BITS)).astype(np.int64) | kinds << _HASH_BITS
    keys = np.sort((keys | owners[first] << _KEY_BITS)[owners[first] == owners[last]])
    return np.asarray(keys[np.diff(keys, prepend=-1) != 0])
