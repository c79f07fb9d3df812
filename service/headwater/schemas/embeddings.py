"""OpenAI's embeddings."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from headwater.schemas.base import ModelRef, Reply, Request, examples
from headwater.schemas.text import Overflow, Texts
from headwater_models.notices import Notice


class EmbeddingOptions(Request):
    model: ModelRef = "minilm"
    dimensions: int | None = Field(None, ge=1, le=65536)
    """Keep only the first so many numbers, before any normalising."""
    normalize: bool | None = None
    """Scale each vector to length 1. By default, as the model itself does."""
    overflow: Overflow = "error"
    """`window` gives the mean of the windows' vectors, weighted by their lengths."""


def _refuse_ids(value: object) -> object:
    if isinstance(value, list) and value and isinstance(value[0], int | list):
        raise ValueError(
            "Send text, not token ids: ids from another tokenizer would embed other words. In "
            "LangChain, pass check_embedding_ctx_length=False."
        )
    return value


class EmbeddingsRequest(EmbeddingOptions):
    model_config = ConfigDict(extra="ignore") | examples(
        {"input": ["A fine day.", "A parking fine."]}
    )

    input: Annotated[Texts, BeforeValidator(_refuse_ids)]
    encoding_format: Literal["float", "base64"] | None = None
    """`base64` holds little-endian float32."""


class Embedding(Reply):
    object: Literal["embedding"] = "embedding"
    index: int
    embedding: list[float] | str


class EmbeddingsUsage(Reply):
    prompt_tokens: int
    total_tokens: int


class EmbeddingsReply(Reply):
    object: Literal["list"] = "list"
    data: list[Embedding]
    model: str
    usage: EmbeddingsUsage
    notices: list[Notice] = []
