"""The API's replies, with arrays in place of nested lists, and with frames and pictures."""

from collections.abc import Iterable
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, GetPydanticSchema
from pydantic_core import core_schema

from headwater.client.display import Drawable, Tabular, flatten
from headwater.schemas import labelling, monitoring, reports
from headwater.schemas.attention import AttentionOutline
from headwater.schemas.base import ModelReply
from headwater.schemas.classify import ClassifyReply
from headwater.schemas.fill_mask import FillMaskReply
from headwater.schemas.neighbors import NeighborsReply
from headwater.schemas.next_token import NextTokenOutline
from headwater.schemas.rank import RankReply
from headwater.schemas.score import ScoreReply
from headwater.schemas.token_embeddings import TokenEmbeddingsReply

Rows = Iterable[dict[str, Any]]
Array = Annotated[
    NDArray[np.float32],
    GetPydanticSchema(
        lambda *_: core_schema.is_instance_schema(
            np.ndarray,
            serialization=core_schema.plain_serializer_function_ser_schema(
                np.ndarray.tolist, when_used="json"
            ),
        )
    ),
]


class Classifications(ClassifyReply, Tabular):
    pass


class ClassifierReport(reports.ClassifierReport, Tabular, Drawable):
    def _rows(self) -> Rows:
        figures = self.test or self.dev
        return map(flatten, figures.by_class if figures else [])


class Suggestions(labelling.Suggestions, Tabular):
    pass


class Labels(labelling.LabelList, Tabular):
    def _rows(self) -> Rows:
        return map(flatten, self.data)


class Traffic(monitoring.Traffic, Tabular):
    def _rows(self) -> Rows:
        """One for each period that had traffic."""
        return map(flatten, self.series)


class KeptTexts(monitoring.KeptTextList, Tabular):
    def _rows(self) -> Rows:
        return map(flatten, self.data)


class Disagreements(monitoring.DisagreementList, Tabular):
    def _rows(self) -> Rows:
        return map(flatten, self.data)


class ModelReport(reports.ModelReport, Drawable):
    pass


class NextToken(NextTokenOutline, Tabular, Drawable):
    logprobs: Array | None = None
    """With `full=True`, one for each vocabulary id."""

    def _rows(self) -> Rows:
        """One for each of `top` or, with `lens=True`, of each layer's."""
        if self.layers is None:
            return map(flatten, self.top)
        return ({"layer": layer.layer} | flatten(one) for layer in self.layers for one in layer.top)


class Scores(ScoreReply, Tabular, Drawable):
    def _rows(self) -> Rows:
        """One for each word or, with `detail="totals"`, for each input."""
        if not any(result.words for result in self.results):
            return map(flatten, self.results)
        return ({"input": i} | flatten(w) for i, one in enumerate(self.results) for w in one.words)


class Ranking(RankReply, Tabular):
    pass


class Fillings(FillMaskReply, Tabular):
    def _rows(self) -> Rows:
        return (
            {"input": i, "mask": j} | flatten(filling)
            for i, result in enumerate(self.results)
            for j, mask in enumerate(result.masks)
            for filling in mask.targets or mask.top
        )


class Neighbors(NeighborsReply, Tabular, Drawable):
    def _rows(self) -> Rows:
        return ({"text": one.text} | flatten(n) for one in self.results for n in one.neighbors)


class Embeddings(ModelReply):
    vectors: Array
    """(inputs, dimensions)"""


class TokenEmbeddings(TokenEmbeddingsReply, Tabular, Drawable):
    @property
    def vectors(self) -> NDArray[np.float32]:
        """(units, dimensions), in the order of the frame's rows."""
        return np.array([u.vector for one in self.results for u in one.units], np.float32)

    def _rows(self) -> Rows:
        return (
            {"input": i} | unit.model_dump(exclude={"vector"})
            for i, result in enumerate(self.results)
            for unit in result.units
        )


class Attention(AttentionOutline, Tabular, Drawable):
    attention: Array | None = Field(None, repr=False)
    """(layers, heads, queries, keys). The other arrays are there if `include` names them."""
    mean: Array | None = Field(None, repr=False)
    rollout: Array | None = Field(None, repr=False)
    scores: Array | None = Field(None, repr=False)
    queries: Array | None = Field(None, repr=False)
    keys: Array | None = Field(None, repr=False)
    values: Array | None = Field(None, repr=False)

    def _rows(self) -> Rows:
        """The heads' summaries if they were asked for, and otherwise the tokens."""
        return map(flatten, self.summary or self.tokens)

    def to_bertviz(self) -> dict[str, Any]:
        """Arguments for BertViz: `head_view(**attention.to_bertviz())`."""
        from importlib import import_module

        if self.attention is None:
            raise ValueError('BertViz needs the maps: put "attention" in `include`.')
        torch = import_module("torch")  # BertViz takes tensors, and has loaded torch itself
        return {
            "attention": tuple(torch.tensor(layer[None]) for layer in self.attention),
            "tokens": [token.token for token in self.tokens],
            "sentence_b_start": self.pair_start,
        }
