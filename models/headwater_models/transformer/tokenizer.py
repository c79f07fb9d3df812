"""An immutable tokenizer, which threads can share."""

import copy
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import tokenizers
from tokenizers import normalizers

from headwater_models.transformer.files import unsupported
from headwater_models.transformer.kinds import Overflow
from headwater_models.transformer.tokens import Tokens, Truncation, WindowedText, apply_overflow

Text = str | tuple[str, str | None]

# GPT-2's byte alphabet: printable bytes map to themselves, and the rest from U+0100 up.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + index): byte for index, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))
}
_CHUNK_CHARACTERS = 100_000
_BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")


@dataclass(eq=False)
class Tokenizer:
    """Takes ownership of the backend. Truncation and windowing are done here, on the ids."""

    _backend: tokenizers.Tokenizer
    context: int
    bos_id: int | None = None
    eos_id: int | None = None
    mask_id: int | None = None
    unknown_id: int | None = None
    typed: bool = False
    truncation: Truncation = field(default_factory=Truncation)

    def __post_init__(self) -> None:
        self._backend.no_truncation()
        self._backend.no_padding()
        self._added = self._backend.get_added_tokens_decoder()
        self.size: int = self._backend.get_vocab_size()
        self.special_ids = frozenset(id_ for id_, token in self._added.items() if token.special)

    @property
    def backend(self) -> tokenizers.Tokenizer:
        """The library's tokenizer, to read from. Threads share it, so never change it."""
        return self._backend

    @classmethod
    def from_file(
        cls, file: Path, *, context: int, bos_id: int | None = None, eos_id: int | None = None
    ) -> "Tokenizer":
        """From a tokenizer.json alone, as n-gram and LSTM models have."""
        backend = tokenizers.Tokenizer.from_file(str(file))
        unknown = getattr(backend.model, "unk_token", None)
        unknown_id = backend.token_to_id(unknown) if unknown else None
        return cls(backend, context=context, bos_id=bos_id, eos_id=eos_id, unknown_id=unknown_id)

    @classmethod
    def load(cls, folder: Path, *, context: int | None = None) -> "Tokenizer":
        """A transformers folder's tokenizer. `context` defaults to its config's usable length."""
        from transformers import AutoConfig, AutoTokenizer

        from headwater_models.transformer.geometry import usable_context

        loaded = AutoTokenizer.from_pretrained(
            folder, local_files_only=True, trust_remote_code=False
        )
        backend = getattr(loaded, "backend_tokenizer", None)
        # Given no vocabulary file, transformers makes a tokenizer of special tokens alone.
        if backend is None or backend.get_vocab_size() <= len(loaded.all_special_ids):
            raise unsupported(
                "This model has no usable tokenizer. Save it with its tokenizer.json."
            )
        if context is None:
            context = usable_context(AutoConfig.from_pretrained(folder, trust_remote_code=False))
        return cls(
            backend,
            context=min(context, loaded.model_max_length),
            bos_id=loaded.bos_token_id,
            eos_id=loaded.eos_token_id,
            mask_id=loaded.mask_token_id,
            unknown_id=loaded.unk_token_id,
            typed="token_type_ids" in loaded.model_input_names,
            truncation=Truncation(keep_end=loaded.truncation_side == "left"),
        )

    def variant(
        self, *, context: int | None = None, lowercase: bool = False, only_first: bool = False
    ) -> "Tokenizer":
        """A copy with other settings. `lowercase` is sentence-transformers' `do_lower_case`."""
        other = copy.copy(self)
        other.context = context or self.context
        other.truncation = Truncation(self.truncation.keep_end, only_first)
        if lowercase:
            other._backend = copy.deepcopy(self._backend)
            own = other._backend.normalizer
            steps = [normalizers.Lowercase(), *([] if own is None else [own])]
            other._backend.normalizer = normalizers.Sequence(steps)
        return other

    def encode(self, text: Text, *, special: bool = True) -> Tokens:
        """Encode a text or a pair without truncating. `special` adds the template's tokens."""
        return self.encode_all([text], special=special)[0]

    def encode_all(self, texts: Sequence[Text], *, special: bool = True) -> list[Tokens]:
        return list(self._encode(texts, special, offsets=True))

    def encode_windows(
        self,
        texts: Sequence[Text],
        overflow: Overflow = "error",
        *,
        limit: int | None = None,
        param: str = "inputs",
        offsets: bool = True,
        pause: Callable[[], object] | None = None,
    ) -> list[WindowedText]:
        """Encode texts and fit each to the context, or to a smaller `limit`.

        Without `offsets` all are (0, 0), which takes a third of the memory.

        `pause` is called before each text. With it, the work stays on this thread and so at its
        priority, and does not use the library's pool.
        """
        limit = min(limit or self.context, self.context)
        many = len(texts) > 1
        # A decoder's template may add no tokens, so an empty text becomes the start token.
        start = [id_ for id_ in (self.bos_id, self.eos_id) if id_ is not None][:1]
        empty = Tokens(start, None, [(0, 0)] * len(start), [None] * len(start))
        return [
            apply_overflow(
                tokens or empty,
                limit,
                overflow,
                param=f"{param}[{index}]" if many else param,
                truncation=self.truncation,
            )
            for index, tokens in enumerate(self._encode(texts, True, offsets, pause))
        ]

    def word_ids(self, text: str) -> list[int | None]:
        """For each token of `encode(text, special=False)`, the pre-tokenizer's word."""
        [encoding] = self._backend.encode_batch([text], add_special_tokens=False)
        words: list[int | None] = encoding.word_ids
        return words

    def decode(self, ids: Sequence[int], *, special: bool = True) -> str:
        text: str = self._backend.decode(list(ids), skip_special_tokens=not special)
        return text

    def piece(self, id_: int) -> str:
        """The vocabulary's own spelling (`Ġthe`, `##ing`); empty for an id that has none."""
        return self._backend.id_to_token(id_) or ""

    def id_of(self, piece: str) -> int | None:
        id_: int | None = self._backend.token_to_id(piece)
        return id_

    def token_bytes(self, id_: int) -> bytes:
        """What the token adds to a text, with its leading space; perhaps part of a character."""
        piece = self.piece(id_)
        if id_ in self._added or not piece:
            return piece.encode()
        if "ByteLevel" in self._decoders:
            return b"".join(bytes([_BYTE_OF[c]]) if c in _BYTE_OF else c.encode() for c in piece)
        if "WordPiece" in self._decoders:
            return (piece[2:] if piece.startswith("##") else f" {piece}").encode()
        if "ByteFallback" in self._decoders and (byte := _BYTE_PIECE.fullmatch(piece)):
            return bytes.fromhex(byte[1])
        return piece.replace("▁", " ").encode()

    def _encode(
        self,
        texts: Sequence[Text],
        special: bool,
        offsets: bool,
        pause: Callable[[], object] | None = None,
    ) -> Iterator[Tokens]:
        # Unlike `encode`, these two let other Python threads run meanwhile.
        encode = self._backend.encode_batch if offsets else self._backend.encode_batch_fast
        for chunk in _chunks(texts, 0 if pause else _CHUNK_CHARACTERS):
            if pause:
                pause()
            for one in encode(chunk, add_special_tokens=special):
                spans = one.offsets if offsets else [(0, 0)] * len(one)
                yield Tokens(one.ids, one.type_ids if self.typed else None, spans, one.sequence_ids)

    @cached_property
    def _decoders(self) -> frozenset[str]:
        if self._backend.decoder is None:
            return frozenset()
        decoder = json.loads(self._backend.decoder.__getstate__())
        return frozenset(step["type"] for step in decoder.get("decoders", [decoder]))


def _chunks(texts: Sequence[Text], limit: int) -> Iterator[list[Text]]:
    """Small groups of texts, since the library's encodings take hundreds of bytes per token."""
    chunk: list[Text] = []
    characters = 0
    for one in texts:
        text, pair = (one, None) if isinstance(one, str) else one
        chunk.append(text if pair is None else (text, pair))
        characters += len(text) + len(pair or "")
        if characters >= limit:
            yield chunk
            chunk, characters = [], 0
    yield chunk
