"""A transformer decoder as a causal model."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from headwater_models.language.causal import SpecialTokens
from headwater_models.transformer.model import Transformer
from headwater_models.transformer.network import Cache, Network, Segment


@dataclass(frozen=True, eq=False)
class Decoder:
    network: Network
    special_tokens: SpecialTokens
    context: int

    @classmethod
    def of(
        cls,
        transformer: Transformer,
        card: Mapping[str, Any] | None = None,
        folder: Path | None = None,
    ) -> Self:
        """`card` is given for a model trained here, and `folder` by callers that generate."""
        tokenizer, config = transformer.tokenizer, transformer.config.get_text_config()
        size = transformer.network.geometry.vocabulary

        def known(*ids: int | list[int] | None) -> list[int]:
            listed = [id_ for one in ids for id_ in (one if isinstance(one, list) else [one])]
            return [id_ for id_ in listed if id_ is not None and 0 <= id_ < size]

        ends = known(tokenizer.eos_id, getattr(config, "eos_token_id", None))
        starts = known(tokenizer.bos_id, getattr(config, "bos_token_id", None)) + ends
        generation = _generation_config(folder)
        strings = generation.get("stop_strings") or []
        strings = strings if isinstance(strings, list) else [strings]
        if stops := known(generation.get("eos_token_id")):
            # transformers stops at these alone. Training here ends texts with the tokenizer's.
            ends = stops + known(tokenizer.eos_id if card else None)
        special_tokens = SpecialTokens(
            start=starts[0] if starts else None,
            ends=frozenset(ends),
            separator=tuple((card or {}).get("separator") or ()),
            adds_start=card is not None or tokenizer.encode("a").parts[:1] == [None],
            stop_strings=tuple(text.encode() for text in strings if text and isinstance(text, str)),
        )
        return cls(transformer.network, special_tokens, tokenizer.context)

    @property
    def vocabulary_size(self) -> int:
        return self.network.geometry.vocabulary

    def new_past(self) -> Cache:
        return self.network.new_cache()

    def forward(
        self, sequences: Sequence[Sequence[int]], pasts: Sequence[Cache | None], keep: Sequence[int]
    ) -> Tensor:
        segments = [
            Segment(ids, rows=range(len(ids) - count, len(ids)), cache=past)
            for ids, past, count in zip(sequences, pasts, keep, strict=True)
        ]
        return torch.cat(self.network.states(segments))

    def logits(self, states: Tensor) -> Tensor:
        return self.network.logits(states)


def _generation_config(folder: Path | None) -> dict[str, Any]:
    if folder is None or not (file := folder / "generation_config.json").exists():
        return {}
    try:
        return dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError):  # transformers, too, then uses the model's config
        return {}
