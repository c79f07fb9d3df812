"""The likeliest next whole words, by best-first search over token sequences.

A word is a run of letters and digits, with apostrophes inside it. Its probability is that of its
tokens, times the probability that the next token does not continue it.
"""

import codecs
import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from headwater_models.language.sampling import Floats, best_ids
from headwater_models.language.token_table import TokenTable

APOSTROPHES = "'’"
MAX_ROUNDS = 24


def is_letter(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN"


def _inside_word(text: str) -> bool:
    return all(is_letter(character) or character in APOSTROPHES for character in text)


class WordTokens:
    """Which tokens can begin a word, and which can continue one."""

    def __init__(self, token_table: TokenTable) -> None:
        self.pieces = token_table.pieces[: token_table.size]
        # Part of a character may turn out to be a letter, so it counts as one.
        texts = (piece.removeprefix(b" ").decode(errors="ignore") for piece in self.pieces)
        lettered = np.array([_inside_word(text) for text in texts])
        self._heads = np.array(self.pieces, dtype="S16")
        lettered &= self._heads != b""
        lettered[[id_ for id_ in token_table.special_ids if id_ < len(lettered)]] = False
        self.spaced: NDArray[np.bool_] = lettered & token_table.spaced[: token_table.size]
        self.joined: NDArray[np.bool_] = lettered & ~self.spaced

    def matching_prefix(self, text: bytes) -> NDArray[np.bool_]:
        """The tokens that begin with this text, or with which it begins."""
        return np.strings.startswith(self._heads, text[:16]) | np.strings.startswith(
            text, self._heads
        )


@dataclass(frozen=True)
class Hypothesis:
    ids: tuple[int, ...]
    piece: bytes
    logprob: float

    @property
    def text(self) -> str:
        return self.piece.decode()

    @property
    def prob(self) -> float:
        return math.exp(self.logprob)

    @property
    def word(self) -> str:
        return self.text.removeprefix(" ")


class WordSearch:
    """Call `next_batch`, run its hypotheses, pass their distributions to `update`, and repeat."""

    def __init__(
        self,
        tokens: WordTokens,
        first: Floats,
        count: int,
        *,
        needs_space: bool,
        prefix: str,
        longest: int,
    ) -> None:
        """`first` is the distribution after the prompt; `longest` limits a word's tokens."""
        self._longest = longest
        self._tokens = tokens
        self._count = count
        self._prefix = prefix.encode()
        self._open: list[Hypothesis] = []
        self._found: dict[str, Hypothesis] = {}
        self._rounds = 0
        allowed = (
            tokens.spaced & tokens.matching_prefix(b" " + self._prefix) if prefix else tokens.spaced
        )
        if not needs_space:
            allowed = allowed | self._joined(b"")
        self._branch(Hypothesis((), b"", 0.0), first, allowed)

    def best(self) -> list[Hypothesis]:
        return sorted(self._found.values(), key=lambda word: -word.logprob)[: self._count]

    def next_batch(self) -> list[Hypothesis]:
        """The unfinished hypotheses that could still beat a word in `best`."""
        best = self.best()
        floor = best[-1].logprob if len(best) == self._count else -math.inf
        viable = [hypothesis for hypothesis in self._open if hypothesis.logprob > floor]
        viable.sort(key=lambda hypothesis: -hypothesis.logprob)
        size = self._count + 6
        self._open = viable[size:]
        self._rounds += 1
        return viable[:size] if self._rounds <= MAX_ROUNDS else []

    def update(self, hypotheses: Sequence[Hypothesis], following: Sequence[Floats]) -> None:
        for hypothesis, logprobs in zip(hypotheses, following, strict=True):
            letters = hypothesis.piece.removeprefix(b" ")
            ending = float(np.exp(logprobs).sum(where=~self._tokens.joined, dtype=np.float64))
            if ending and _is_word(letters) and letters.startswith(self._prefix):
                word = Hypothesis(
                    hypothesis.ids, hypothesis.piece, hypothesis.logprob + math.log(ending)
                )
                known = self._found.get(word.word)
                if known is None or known.logprob < word.logprob:
                    self._found[word.word] = word
            if len(hypothesis.ids) < self._longest:
                self._branch(hypothesis, logprobs, self._joined(letters))

    def _joined(self, letters: bytes) -> NDArray[np.bool_]:
        rest = self._prefix[len(letters) :]
        return (
            self._tokens.joined & self._tokens.matching_prefix(rest)
            if rest
            else self._tokens.joined
        )

    def _branch(self, stem: Hypothesis, logprobs: Floats, allowed: NDArray[np.bool_]) -> None:
        ids = np.flatnonzero(allowed)
        for id_ in ids[best_ids(logprobs[ids], min(len(ids), 4 * self._count + 16))].tolist():
            piece = stem.piece + self._tokens.pieces[id_]
            if _begins_word(piece.removeprefix(b" ")):
                logprob = stem.logprob + float(logprobs[id_])
                self._open.append(Hypothesis((*stem.ids, id_), piece, logprob))


def _begins_word(letters: bytes) -> bool:
    text = codecs.getincrementaldecoder("utf-8")(errors="replace").decode(letters)
    return _inside_word(text) and (not text or is_letter(text[0]))


def _is_word(letters: bytes) -> bool:
    text = letters.decode(errors="replace")
    return bool(text) and is_letter(text[-1])
