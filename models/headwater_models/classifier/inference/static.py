"""Baselines over static word vectors: their mean, or the convolutions of Kim (2014)."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load, save_file
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from headwater_models.batching import batches
from headwater_models.classifier.data.examples import Pair

WIDTHS = (3, 4, 5)
FILTERS = 100
BATCH_TOKENS = 16_384

Sides = tuple[list[int], ...]  # the token ids of a text, and of its pair if it has one


def tokenize(tokenizer: Tokenizer, texts: Sequence[Pair]) -> list[Sides]:
    sides = [[text for text, _ in texts]]
    if texts and texts[0][1] is not None:
        sides.append([pair or "" for _, pair in texts])
    encoded = [tokenizer.encode_batch_fast(side, add_special_tokens=False) for side in sides]
    return [tuple(side.ids for side in row) for row in zip(*encoded, strict=True)]


class StaticEncoder(nn.Module):
    """Turns token ids into a text's vector. It has no context limit, and so no windows."""

    def __init__(self, table: Tensor, *, convolve: bool) -> None:
        super().__init__()
        self.table = nn.Parameter(table, requires_grad=False)  # (vocabulary, dimensions)
        self.filters = nn.ModuleList(
            nn.Conv1d(table.shape[1], FILTERS, width, padding=width - 1)
            for width in (WIDTHS if convolve else ())
        )

    def width(self, pairs: bool) -> int:
        return (len(self.filters) * FILTERS or self.table.shape[1]) * (4 if pairs else 1)

    def forward(self, rows: Sequence[Sides]) -> Tensor:
        first, *others = (self._encode(side) for side in zip(*rows, strict=True))
        if not others:
            return first
        # The pair features of InferSent (Conneau et al. 2017).
        return torch.cat([first, others[0], (first - others[0]).abs(), first * others[0]], dim=1)

    def _encode(self, texts: Sequence[list[int]]) -> Tensor:
        device = self.table.device
        longest = max(1, *map(len, texts))
        ids = torch.tensor([text + [0] * (longest - len(text)) for text in texts], device=device)
        lengths = torch.tensor([len(text) for text in texts], device=device)[:, None]
        present = torch.arange(longest, device=device) < lengths
        words = functional.embedding(ids, self.table) * present[..., None]
        if not self.filters:
            return words.sum(1) / lengths.clamp(min=1)
        maxima = []
        for width, convolution in zip(WIDTHS, self.filters, strict=True):
            maps = convolution(words.transpose(1, 2)).relu()  # (texts, filters, positions)
            # Positions that see only a batch's padding must not reach the maximum.
            reached = torch.arange(maps.shape[2], device=device) < lengths + width - 1
            maxima.append((maps * reached[:, None]).amax(2))
        return torch.cat(maxima, dim=1)

    @torch.no_grad()
    def vectors(self, rows: Sequence[Sides]) -> Tensor:
        """The vectors of any number of texts, in batches of bounded size."""
        vectors = torch.empty(len(rows), self.width(pairs=len(rows[0]) > 1))
        for batch in batches([max(map(len, row)) for row in rows], BATCH_TOKENS):
            vectors[batch] = self([rows[at] for at in batch]).cpu()
        return vectors


@dataclass(frozen=True)
class StaticBody:
    tokenizer: Tokenizer
    encoder: StaticEncoder

    def vectors(self, texts: Sequence[Pair]) -> Tensor:
        return self.encoder.vectors(tokenize(self.tokenizer, texts))

    def write(self, folder: Path) -> None:
        self.tokenizer.save(str(folder / "tokenizer.json"))
        save_file(self.encoder.state_dict(), folder / "static.safetensors")

    @classmethod
    def read(cls, folder: Path) -> "StaticBody":
        tensors = load((folder / "static.safetensors").read_bytes())
        encoder = StaticEncoder(tensors["table"], convolve=len(tensors) > 1)
        encoder.load_state_dict(tensors, assign=True)
        return cls(Tokenizer.from_file(str(folder / "tokenizer.json")), encoder.eval())
