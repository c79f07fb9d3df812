"""Divides a text into words. A tagger gives each word the tag of its first token."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import Encoding, Regex, normalizers, pre_tokenizers

from headwater_models.tagger.spans import TaggedText
from headwater_models.transformer.tokenizer import Tokenizer

# These scripts do not mark where a name ends, so each of their characters is a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_LETTERS = rf"[[\p{{L}}\p{{N}}\p{{M}}]&&[^{_UNSPACED}]]+"
# Where each of these symbols may be part of a word, as in `@name`, `#topic` and `first_last`.
_JOINERS = {
    "@": re.compile(r"(?<!\w)@(?=[^\W\d_])"),
    "#": re.compile(r"(?<!\w)#(?=[^\W\d_])"),
    "_": re.compile(r"(?<=[^\W_])_(?=[^\W_])"),
}
_LEAST_USES, _MOST_SPLIT = 10, 0.02
# So that a tokenizer reads every word as if a space came before it, and leaves its offsets whole.
_AFTER_A_SPACE: dict[str, dict[str, Any]] = {
    "ByteLevel": {"add_prefix_space": True, "use_regex": False, "trim_offsets": False},
    "Metaspace": {"prepend_scheme": "always"},
    "RobertaProcessing": {"trim_offsets": False},
}

# Given a text's encoding and the positions of its own tokens, the positions that begin a word.
WordRule = Callable[[Tokenizer, str, Encoding, range], list[int]]


@dataclass(frozen=True)
class Words:
    """A tokenized text. Positions count its tokens, with those that the template added."""

    text: str
    ids: list[int]
    types: list[int] | None
    offsets: list[tuple[int, int]]
    own: range
    """The positions of the text's own tokens."""
    firsts: list[int]
    """The position of each word's first token."""

    @classmethod
    def of(cls, tokenizer: Tokenizer, text: str, encoding: Encoding, rule: WordRule) -> "Words":
        parts = encoding.sequence_ids
        start = parts.index(0) if 0 in parts else 0
        own = range(start, start + parts.count(0))
        types = encoding.type_ids if tokenizer.typed else None
        firsts = rule(tokenizer, text, encoding, own) if own else []
        return cls(text, encoding.ids, types, encoding.offsets, own, firsts)

    def beginning(self, limit: int) -> "Words":
        """The text as truncation to `limit` tokens leaves it."""
        stop = self.own.stop - (len(self.ids) - limit)

        def cut(values: list[Any]) -> list[Any]:
            return values[:stop] + values[self.own.stop :]

        own, firsts = range(self.own.start, stop), [at for at in self.firsts if at < stop]
        types = self.types and cut(self.types)
        return Words(self.text, cut(self.ids), types, cut(self.offsets), own, firsts)

    def tokens(self, first: int, stop: int) -> range:
        """The positions of the tokens of these words."""
        last = self.firsts[stop] if stop < len(self.firsts) else self.own.stop
        return range(self.firsts[first], last)

    def extent(self, first: int, stop: int) -> tuple[int, int]:
        """Where these words start and end in the text."""
        tokens = self.tokens(first, stop)
        return self.offsets[tokens[0]][0], self.offsets[tokens[-1]][1]


def each_token(tokenizer: Tokenizer, text: str, encoding: Encoding, own: range) -> list[int]:
    return list(own)


def pipeline_words(tokenizer: Tokenizer, text: str, encoding: Encoding, own: range) -> list[int]:
    """The words of transformers' pipeline: WordPiece's own, or else what spaces separate."""
    ids, offsets = encoding.ids, encoding.offsets
    if getattr(tokenizer.backend.model, "continuing_subword_prefix", None):
        pieces = zip(encoding.tokens, offsets, strict=True)
        begins = [len(piece) == end - start for piece, (start, end) in pieces]
    else:
        begins = [not start or " " in text[start - 1 : start + 1] for start, _ in offsets]
    return [at for at in own if at == own.start or begins[at] or ids[at] == tokenizer.unknown_id]


def trained_words(tokenizer: Tokenizer, text: str, encoding: Encoding, own: range) -> list[int]:
    """The words of a tokenizer from `write_word_tokenizer`.

    Normalizing may turn one character into several words, such as `…`. Those stay together.
    """
    words, offsets = encoding.word_ids, encoding.offsets
    later = (at for at in own[1:] if words[at] != words[at - 1])
    return [own.start, *(at for at in later if offsets[at][0] >= offsets[at - 1][1])]


def joining_symbols(examples: Sequence[TaggedText]) -> str:
    """The symbols that these texts use inside words, and at which their spans do not divide one.

    Where `@ann` is outside any span, it says nothing about `ann` as a word of its own.
    """
    uses, splits = Counter[str](), Counter[str]()
    for example in examples:
        starts, ends = ({span[edge] for span in example.spans} for edge in (0, 1))
        for symbol, pattern in _JOINERS.items():
            for found in pattern.finditer(example.text):
                uses[symbol] += 1
                splits[symbol] += found.end() in starts or found.start() in ends
    usual = (symbol for symbol in _JOINERS if uses[symbol] >= _LEAST_USES)
    return "".join(symbol for symbol in usual if splits[symbol] <= _MOST_SPLIT * uses[symbol])


def is_inside_word(text: str, at: int) -> bool:
    """Whether no trained tagger's span can start or end at this offset."""
    pair = text[at - 1 : at + 1] if 0 < at < len(text) else ""
    if pair.isascii():
        return pair.isalnum()
    return [word for word, _ in _splitter("").pre_tokenize_str(pair)] == [pair]


def write_word_tokenizer(base: Path, folder: Path, joiners: str, *, lowercase: bool) -> None:
    """Save the base's tokenizer, changed to first split a text at spaces, punctuation and symbols.

    `(Paris)` and CoNLL's `( Paris )` then have the same tokens, here and in any other library.
    """
    from transformers import AutoTokenizer, PreTrainedTokenizerFast

    own: Any = AutoTokenizer.from_pretrained(base, local_files_only=True, trust_remote_code=False)
    definition = json.loads(own.backend_tokenizer.to_str())
    for stage in ("pre_tokenizer", "post_processor"):
        _set_after_a_space(definition[stage])
    backend = tokenizers.Tokenizer.from_str(json.dumps(definition))
    backend.no_truncation()
    backend.no_padding()
    # Only the steps that mark a word's start are kept. Others would split the words again.
    marking = pre_tokenizers.ByteLevel | pre_tokenizers.Metaspace
    kept = [step for step in _flattened(backend.pre_tokenizer) if isinstance(step, marking)]
    backend.pre_tokenizer = pre_tokenizers.Sequence([_splitter(joiners), *kept])
    if lowercase:
        later = [] if backend.normalizer is None else [backend.normalizer]
        backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), *later])
    specials = own.special_tokens_map | {"pad_token": own.pad_token or own.eos_token}
    # A model's own tokenizer class would rebuild its usual pre-tokenizer when it loads.
    generic = PreTrainedTokenizerFast(
        tokenizer_object=backend, model_max_length=own.model_max_length, **specials
    )
    generic.save_pretrained(folder)


def _set_after_a_space(step: dict[str, Any] | None) -> None:
    if step:
        step |= _AFTER_A_SPACE.get(step["type"], {})
        for inner in [*step.get("pretokenizers", []), *step.get("processors", [])]:
            _set_after_a_space(inner)


def _flattened(step: Any) -> list[Any]:
    is_sequence = isinstance(step, pre_tokenizers.Sequence)
    return list(step) if is_sequence else [step]


@cache
def _splitter(joiners: str) -> pre_tokenizers.Split:
    word = f"{_LETTERS}(?:_{_LETTERS})*" if "_" in joiners else _LETTERS
    if prefixes := joiners.replace("_", ""):
        word = rf"(?:(?<!\w)[{prefixes}](?=\p{{L}}))?{word}"
    return pre_tokenizers.Split(Regex(rf"{word}|\S\p{{M}}*"), "removed", invert=True)
