"""The pretrained base of a classifier during training: it turns texts into vectors."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from headwater_models.batching import batches
from headwater_models.classifier.data.examples import Pair
from headwater_models.classifier.description import Description
from headwater_models.classifier.inference.head import pool_windows
from headwater_models.transformer.model import Transformer, load_transformer
from headwater_models.transformer.pooling import Pooler, Pooling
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
        return cls(
            folder, with_casing(transformer), "cls" if own.modes == ("cls",) else "mean", longest
        )

    @property
    def width(self) -> int:
        return self.transformer.network.geometry.width

    @property
    def lowercase(self) -> bool:
        return self.transformer.pooling.lowercase

    def tokenized(self, texts: Sequence[Pair]) -> Iterator[list[Tokens]]:
        """Each text's windows, with only a slice of the texts held at a time."""
        encode = self.transformer.tokenizer.encode_windows
        for start in range(0, len(texts), _TOKENIZED_AT_ONCE):
            some = texts[start : start + _TOKENIZED_AT_ONCE]
            yield from (text.windows for text in encode(some, "window", limit=self.max_tokens))

    def windows(self, texts: Sequence[Pair]) -> list[list[Window]]:
        """Only ids are kept: offsets would take ten times the memory."""
        return [[(tokens.ids, tokens.types) for tokens in text] for text in self.tokenized(texts)]

    def vectors(self, texts: Sequence[list[Window]]) -> Tensor:
        """(texts, width), pooled as in serving."""
        flat = [Tokens(ids, types, [], []) for text in texts for ids, types in text]
        rows = map_in_batches(Pooler(self.transformer.network, Pooling((self.pooling,))), flat)
        return pool_windows(torch.stack(rows), list(map(len, flat)), list(map(len, texts)))

    def write_pooling(self, folder: Path) -> None:
        """Write the files that make sentence-transformers pool and truncate the same way."""
        pooling = {
            "word_embedding_dimension": self.width,
            "pooling_mode_cls_token": self.pooling == "cls",
            "pooling_mode_mean_tokens": self.pooling == "mean",
        }
        (folder / MODULES[1][1]).mkdir()
        (folder / MODULES[1][1] / "config.json").write_text(json.dumps(pooling))
        limits = {"max_seq_length": self.max_tokens, "do_lower_case": self.lowercase}
        (folder / "sentence_bert_config.json").write_text(json.dumps(limits))


def pooling_of(description: Description) -> Pooling:
    return Pooling((description.pooling,), lowercase=description.lowercase)


def with_casing(transformer: Transformer) -> Transformer:
    """The transformer with a tokenizer that lowercases, if its pooling asks for that."""
    if not transformer.pooling.lowercase:
        return transformer
    return replace(transformer, tokenizer=transformer.tokenizer.variant(lowercase=True))


@torch.no_grad()
def map_in_batches(
    function: Callable[[list[Any]], Iterable[Tensor]],
    items: Sequence[Any],
    cost: Callable[[Any], int] = len,
) -> list[Tensor]:
    """The row that `function` gives for each item, in order and on the CPU."""
    rows: dict[int, Tensor] = {}
    for batch in batches(list(map(cost, items)), BATCH_TOKENS):
        rows.update(zip(batch, function([items[at] for at in batch]), strict=True))
    return [rows[at].cpu() for at in range(len(items))]


def write_tokenizer(base: Path, folder: Path) -> None:
    """Save the base's tokenizer with a padding token, which other libraries need."""
    from transformers import AutoTokenizer

    tokenizer: Any = AutoTokenizer.from_pretrained(
        base, local_files_only=True, trust_remote_code=False, padding_side="right"
    )
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token or tokenizer.unk_token
    tokenizer.chat_template = None
    tokenizer.save_pretrained(folder)
