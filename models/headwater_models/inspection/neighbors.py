"""Nearest neighbours in a static table, of words and of their sums and differences."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from headwater_models.errors import InputError

Word = Sequence[int]  # its rows of the table


@dataclass(frozen=True)
class Query:
    positive: Sequence[Word]
    negative: Sequence[Word] = ()

    @property
    def words(self) -> list[Word]:
        return [*self.positive, *self.negative]

    def direction(self, table: Tensor) -> Tensor:
        """As in gensim's `most_similar`, each word is scaled to length 1 before they are added."""
        terms = directions(table, self.words)
        total = terms[: len(self.positive)].sum(0) - terms[len(self.positive) :].sum(0)
        if len(terms) > 1 and total.norm() < 1e-5:
            raise InputError(
                "These words cancel out, so their sum has no neighbours. Remove one.",
                param="negative" if self.negative else "positive",
            )
        return normalize(total, dim=0)


def directions(table: Tensor, words: Sequence[Word]) -> Tensor:
    """For each word, the normalised mean of its rows."""
    return normalize(torch.stack([table[list(ids)].float().mean(0) for ids in words]))


def nearest(
    table: Tensor, queries: Sequence[Query], top_k: int, excluded: Collection[int]
) -> list[list[tuple[int, float]]]:
    """The (id, cosine) of the rows nearest to each query, without its one-row words."""
    table = table.float()
    targets = torch.stack([query.direction(table) for query in queries])
    # Dividing afterwards avoids a normalised copy of the table.
    cosines = (targets @ table.T).div_(table.norm(dim=1).clamp_min(1e-12)).clamp_(-1, 1)
    for row, query in zip(cosines, queries, strict=True):
        row[[*excluded, *(ids[0] for ids in query.words if len(ids) == 1)]] = -torch.inf
    best = cosines.topk(min(top_k, len(table)))
    return [
        [(index, cosine) for index, cosine in zip(indices, values, strict=True) if cosine >= -1]
        for indices, values in zip(best.indices.tolist(), best.values.tolist(), strict=True)
    ]
