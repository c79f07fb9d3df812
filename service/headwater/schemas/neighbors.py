"""Nearest neighbours in a model's static word table."""

from pydantic import Field

from headwater.schemas.base import ModelRef, ModelReply, Reply, Request, examples
from headwater.schemas.text import Texts


class NeighborsRequest(Request):
    model_config = examples({"inputs": ["king", "paris"], "top_k": 5})

    model: ModelRef = "bert"
    inputs: Texts
    """Tokenized as given: to GPT-2, `" king"` and `"king"` are different words."""
    top_k: int = Field(10, ge=1, le=1000)


class Neighbor(Reply):
    id: int
    token: str
    similarity: float
    """The cosine."""


class Neighborhood(Reply):
    text: str
    ids: list[int]
    """The word's tokens. It stands at the mean of their vectors."""
    neighbors: list[Neighbor]


class NeighborsReply(ModelReply):
    results: list[Neighborhood]
