"""Which parts of a model's attention are wanted, and their size."""

from dataclasses import dataclass, fields, replace
from typing import Literal

from headwater_models.inspection.summary import HeadSummary

Level = Literal["token", "word"]
StaticTable = Literal["word_table", "position_table"]
Part = Literal["attention", "mean", "rollout", "summary", "scores", "queries", "keys", "values"]
TOKEN_PARTS: tuple[Part, ...] = ("scores", "queries", "keys", "values")
"""Parts that belong to single tokens and have no meaning for a word."""

SUMMARY_SIZE = 2 * len(fields(HeadSummary))  # a field's name is about as long as a number


@dataclass(frozen=True)
class Selection:
    parts: tuple[Part, ...]
    layers: tuple[int, ...]
    heads: tuple[int, ...]

    def size(self, positions: int, head_width: int) -> int:
        """How many numbers the selection holds for a text of `positions` tokens or words."""
        heads, square, vectors = len(self.heads), positions**2, positions * head_width
        per_layer: dict[Part, int] = {
            "attention": heads * square,
            "mean": square,
            "rollout": square,
            "summary": heads * SUMMARY_SIZE,
            "scores": heads * square,
            "queries": heads * vectors,
            "keys": heads * vectors,
            "values": heads * vectors,
        }
        return len(self.layers) * sum(per_layer[part] for part in self.parts)

    def within(self, budget: int, positions: int, head_width: int) -> "Selection | None":
        """The largest subset with at most `budget` numbers, dropping layers and then heads."""
        fewer_layers = (
            replace(self, layers=self.layers[:count]) for count in range(len(self.layers), 0, -1)
        )
        fewer_heads = (
            replace(self, layers=self.layers[:1], heads=self.heads[:count])
            for count in range(len(self.heads), 0, -1)
        )
        for smaller in (*fewer_layers, *fewer_heads):
            if smaller.size(positions, head_width) <= budget:
                return smaller
        return None
