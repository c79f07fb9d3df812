"""Static word vectors from a file in the text format of GloVe, word2vec and fastText."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from headwater_models.errors import InputError

UNKNOWN = "[unknown word]"
# Such files list words by falling frequency. Past this many, only the words of the data are kept.
COMMON_WORDS = 100_000

Vector = NDArray[np.float32]


def parse(lines: Iterable[str | None]) -> Iterator[tuple[str, Vector]]:
    """Each word with its vector. A word may hold spaces, as a few of GloVe's do."""
    width = 0
    for row, line in enumerate(lines, start=1):
        fields = (line or "").rstrip().replace("\t", " ").split(" ")
        is_header = row == 1 and len(fields) == 2 and all(map(str.isdigit, fields))
        if fields == [""] or is_header:
            continue
        width = width or max(1, len(fields) - 1)
        try:
            with np.errstate(over="ignore"):
                vector = np.array(fields[-width:], dtype=np.float32)
        except ValueError:
            raise _malformed(f"Row {row:,} of the word vectors has more than numbers") from None
        if len(fields) <= width or not np.isfinite(vector).all():
            raise _malformed(f"Row {row:,} of the word vectors lacks {width} finite numbers")
        yield " ".join(fields[:-width]), vector
    if not width:
        raise _malformed("The file of word vectors is empty")


def read(lines: Iterable[str | None], texts: Iterable[str]) -> tuple[Tokenizer, Vector]:
    """A tokenizer, and a table whose first row, of zeros, is for unknown words."""
    splitter = pre_tokenizers.BertPreTokenizer()
    used = {word.lower() for text in texts for word, _ in splitter.pre_tokenize_str(text)}
    kept: dict[str, Vector] = {}
    for at, (word, vector) in enumerate(parse(lines)):
        if at < COMMON_WORDS or word.lower() in used:
            kept.setdefault(word, vector)
    kept.pop(UNKNOWN, None)
    ids = {word: at for at, word in enumerate(chain([UNKNOWN], kept))}
    tokenizer = Tokenizer(models.WordLevel(ids, UNKNOWN))
    tokenizer.pre_tokenizer = splitter
    if all(word == word.lower() for word in kept):
        tokenizer.normalizer = normalizers.Lowercase()
    return tokenizer, np.pad(np.stack(list(kept.values())), ((1, 0), (0, 0)))


def _malformed(fault: str) -> InputError:
    return InputError(
        f"{fault}. Each line must be a word and then its numbers, separated by spaces.",
        code="bad_word_vectors",
        param="word_vectors",
    )
