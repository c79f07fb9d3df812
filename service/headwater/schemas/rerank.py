"""Cohere's rerank request and reply."""

from typing import Any

from pydantic import Field

from headwater.schemas.base import ModelRef, ModelReply, Reply, Request, examples
from headwater.schemas.text import Overflow


class RerankRequest(Request):
    model_config = examples(
        {
            "model": "reranker",
            "query": "How do I return a parcel?",
            "documents": ["Delivery takes two days.", "Returns are free for 30 days."],
        }
    )

    model: ModelRef
    query: str = Field(min_length=1)
    documents: list[str | dict[str, Any]] = Field(min_length=1)
    """Texts, or objects that have the `rank_fields`."""
    top_n: int | None = Field(None, ge=1)
    """Return only this many of the best."""
    rank_fields: list[str] | None = Field(None, min_length=1, max_length=64)
    """The fields of an object that are read, joined by line breaks. The default is `text`."""
    return_documents: bool | None = None
    """Repeat each document in its result."""
    max_tokens_per_doc: int | None = Field(None, ge=1)
    """Read only this many tokens of each document."""
    overflow: Overflow | None = None
    """The default is `window` for a model trained here, and `truncate` for any other."""
    label: str | None = Field(None, max_length=1000)
    """For a model with labels, the one that means relevant."""
    priority: int | None = None
    """Cohere's clients may send it. It has no effect."""


class RerankResult(Reply):
    index: int
    """The document's place in the request, from 0."""
    relevance_score: float
    """From 0 to 1."""
    truncated: bool = False
    """Whether part of the query or the document went unread."""
    document: dict[str, Any] | None = Field(None, exclude_if=lambda value: value is None)


class RerankReply(ModelReply):
    results: list[RerankResult]
    """Best first."""
