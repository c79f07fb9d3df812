"""Warns when a tokenizer's vocabulary does not suit the language of the texts."""

import re
from collections.abc import Callable, Sequence

from headwater_models.classifier.data.examples import Pair
from headwater_models.notices import Notice

SAMPLE_WORDS = 20_000
# An English vocabulary cuts English into 1.0 to 1.4 pieces a word, and Spanish or German into 2.
MOST_PIECES = 1.6
MOST_UNKNOWN = 0.1
# A vocabulary this large is multilingual. Many pieces a word then mean a script without spaces.
MULTILINGUAL_SIZE = 100_000
FOREIGN_SHARE = 0.1  # of the texts


def vocabulary_notices(
    texts: Sequence[Pair],
    encode: Callable[[list[str]], list[list[int]]],
    size: int,
    unknown_id: int | None,
) -> list[Notice]:
    """`encode` gives each string's ids, without special tokens."""
    sample = texts[:: max(1, len(texts) // 2000)]
    words = [word for text, _ in sample for word in _first_words(text)]
    pieces = encode([f" {word}" for word in words[:: max(1, len(words) // SAMPLE_WORDS)]])
    if not pieces:
        return []
    unknown = sum(unknown_id in ids for ids in pieces) / len(pieces)
    per_word = sum(map(len, pieces)) / len(pieces)
    if unknown > MOST_UNKNOWN:
        fault = f"has no token for {unknown:.0%} of the words"
    elif per_word > MOST_PIECES and size < MULTILINGUAL_SIZE:
        fault = (
            f"cuts a word into {per_word:.1f} pieces on average, where a good fit needs about 1.2"
        )
    else:
        return []
    message = (
        f"The vocabulary fits these texts badly: it {fault}. If they are not in English, train "
        "with `base: multilingual`."
    )
    return [Notice("vocabulary_mismatch", message)]


def has_foreign_texts(
    texts: Sequence[Pair], encode: Callable[[list[str]], list[list[int]]], unknown_id: int | None
) -> bool:
    """Whether an English vocabulary fits a tenth of the texts badly, as it does other languages."""
    foreign = 0
    for text, _ in texts:
        pieces = encode([f" {word}" for word in _first_words(text)])
        unknown = sum(unknown_id in ids for ids in pieces) > MOST_UNKNOWN * len(pieces)
        foreign += unknown or sum(map(len, pieces)) > MOST_PIECES * len(pieces)
    return foreign >= FOREIGN_SHARE * len(texts)


def _first_words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", text[:200])
