"""A pretrained transformer as the source of a text's vector, just as it is served."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from headwater_models.batching import batches
from headwater_models.classifier.data.examples import Pair
from headwater_models.classifier.inference.head import pool_windows
from headwater_models.transformer.model import Transformer, load_transformer
from headwater_models.transformer.network import Segment
from headwater_models.transformer.pooling import pool
from headwater_models.transformer.tokens import Tokens

Window = tuple[list[int], list[int] | None]  # token ids, and their types if the model takes any

# Attention's cost grows with the square of a window, and few bases were trained on longer ones.
LONGEST_WINDOW = 512
BATCH_TOKENS = 1024
_TOKENIZED_AT_ONCE = 2048
MODULES = (("Transformer", ""), ("Pooling", "1_Pooling"))


@dataclass(frozen=True)
class Encoder:
    folder: Path
    transformer: Transformer
    pooling: Literal["mean", "cls"]
    max_tokens: int

    @classmethod
    def load(
        cls,
        folder: Path,
        max_tokens: int | None = None,
        precision: str = "fp32",
        device: str = "cpu",
    ) -> "Encoder":
        transformer = load_transformer(folder, precision=precision, device=device, kind="encoder")
        own = transformer.pooling
        longest = min(max_tokens or own.max_length or LONGEST_WINDOW, transformer.tokenizer.context)
        return cls(folder, transformer, "cls" if own.modes == ("cls",) else "mean", longest)

    @property
    def width(self) -> int:
        return self.transformer.network.geometry.width

    def windows(self, texts: Sequence[Pair]) -> list[list[Window]]:
        return windows_of(self.transformer, texts, self.max_tokens)

    @torch.no_grad()
    def vectors(self, texts: Sequence[list[Window]]) -> Tensor:
        """(texts, width), for texts few enough to hold all their windows' vectors."""
        flat = [window for text in texts for window in text]
        lengths = [len(ids) for ids, _ in flat]
        rows = [0] if self.pooling == "cls" else None
        vectors = torch.empty(len(flat), self.width)
        for batch in batches(lengths, BATCH_TOKENS):
            states = self.transformer.network.hidden([Segment(*flat[at], rows) for at in batch])
            vectors[batch] = torch.stack([pool(window, self.pooling) for window in states])
        return pool_windows(vectors, lengths, [len(text) for text in texts])

    def write_pooling(self, folder: Path) -> None:
        """The files by which sentence-transformers pools and cuts as this encoder does."""
        pooling = {
            "word_embedding_dimension": self.width,
            "pooling_mode_cls_token": self.pooling == "cls",
            "pooling_mode_mean_tokens": self.pooling == "mean",
        }
        (folder / MODULES[1][1]).mkdir()
        (folder / MODULES[1][1] / "config.json").write_text(json.dumps(pooling))
        limits = {"max_seq_length": self.max_tokens, "do_lower_case": False}
        (folder / "sentence_bert_config.json").write_text(json.dumps(limits))


def windows_of(transformer: Transformer, texts: Sequence[Pair], limit: int) -> list[list[Window]]:
    """Only ids are kept: offsets would take ten times the memory."""
    return [
        [(tokens.ids, tokens.types) for tokens in windows]
        for windows in tokenized(transformer, texts, limit)
    ]


def tokenized(
    transformer: Transformer, texts: Sequence[Pair], limit: int
) -> Iterator[list[Tokens]]:
    """Each text's windows, with only a slice of the texts held at a time."""
    for start in range(0, len(texts), _TOKENIZED_AT_ONCE):
        some = texts[start : start + _TOKENIZED_AT_ONCE]
        for fitted in transformer.tokenizer.encode_windows(some, "window", limit=limit):
            yield fitted.windows


def write_tokenizer(base: Path, folder: Path) -> None:
    """The base's tokenizer, made able to pad, as other libraries need and decoders' cannot."""
    from transformers import AutoTokenizer

    tokenizer: Any = AutoTokenizer.from_pretrained(
        base, local_files_only=True, trust_remote_code=False, padding_side="right"
    )
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token or tokenizer.unk_token
    tokenizer.chat_template = None
    tokenizer.save_pretrained(folder)
