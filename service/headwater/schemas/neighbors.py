"""Nearest neighbours in a static word table."""

from pydantic import Field

from headwater.schemas.base import DatasetId, ModelRef, Reply, Request, examples
from headwater.schemas.text import Texts
from headwater_models.notices import Notice


class NeighborsRequest(Request):
    model_config = examples(
        {"inputs": ["king", "paris"], "top_k": 5},
        {"positive": ["king", "woman"], "negative": ["man"], "top_k": 5},
    )

    model: ModelRef = "bert"
    word_vectors: DatasetId | None = None
    """In place of `model`: a GloVe, word2vec or fastText text file, uploaded with `?format=text`.
    It needs a key that may read that data set."""
    inputs: Texts | None = None
    """Tokenized as given: to GPT-2, `" king"` and `"king"` are different words."""
    positive: list[str] = Field([], max_length=100)
    """In place of `inputs`: words to add. There is then one result, without the words given."""
    negative: list[str] = Field([], max_length=100)
    """Words to subtract."""
    top_k: int = Field(10, ge=1, le=1000)
    """How many neighbours to list."""


class Neighbor(Reply):
    id: int
    token: str
    similarity: float
    """The cosine."""


class Neighborhood(Reply):
    text: str
    """The word, or the sum written out."""
    ids: list[int]
    """The tokens of the word, or of each word of a sum. A word is the mean of its tokens."""
    neighbors: list[Neighbor]


class NeighborsReply(Reply):
    model: str | None = None
    """Null, like `version`, if `word_vectors` answered."""
    version: int | None = None
    word_vectors: str | None = None
    """The data set that answered, if no model did."""
    precision: str
    revision: str | None = None
    """The hub commit of a pretrained model."""
    notices: list[Notice] = []
    results: list[Neighborhood]
