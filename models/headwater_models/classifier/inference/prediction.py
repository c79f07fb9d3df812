"""From texts to vectors, logits and verdicts. Serving, evaluation and promotion all call this."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from headwater_models.classifier.data.examples import Matrix, Pair
from headwater_models.classifier.description import Description
from headwater_models.classifier.inference.encoder import map_in_batches
from headwater_models.classifier.inference.head import pool_windows
from headwater_models.classifier.inference.model import Classifier
from headwater_models.classifier.inference.verdicts import Verdicts
from headwater_models.classifier.objective import predictions
from headwater_models.transformer.kinds import Overflow
from headwater_models.transformer.model import Transformer
from headwater_models.transformer.tokenizer import Tokenizer
from headwater_models.transformer.tokens import WindowedText

_INLINE_ROWS = 256  # more are pooled on a thread, so as not to block the event loop
_INLINE_COMPARED_ROWS = 1  # comparing a text with the reference vectors takes up to a millisecond


@dataclass(frozen=True)
class Prediction:
    description: Description
    vectors: Tensor | None
    """(texts, width). None for a pretrained classifier, whose network includes its head."""
    logits: Tensor
    """(texts, outputs), before any softmax or sigmoid. A numeric model's values."""
    windows: list[int]
    truncated: list[bool]
    similarity: Matrix | None = None
    """Each text's similarity to the training texts, if the model turns away off-topic texts."""

    @cached_property
    def scores(self) -> Matrix:
        """Probabilities, or a numeric model's values."""
        return predictions(self.description.task, self.logits.double()).cpu().numpy()

    @cached_property
    def verdicts(self) -> Verdicts:
        return Verdicts.of(self.description, self.scores, self.similarity)


def description_of(classifier: Classifier | None, transformer: Transformer | None) -> Description:
    if classifier:
        return classifier.description
    assert transformer is not None
    return Description(task=transformer.task, labels=transformer.labels)


async def _tokenize_here(tokenizer: Tokenizer, *args: Any, **kwargs: Any) -> list[WindowedText]:
    return tokenizer.encode_windows(*args, **kwargs)


async def _map_here(*args: Any) -> list[Tensor]:
    return map_in_batches(*args)


async def predict(
    classifier: Classifier | None,
    transformer: Transformer | None,
    texts: Sequence[Pair],
    overflow: Overflow = "window",
    tokenize: Callable[..., Awaitable[list[WindowedText]]] = _tokenize_here,
    map_batches: Callable[..., Awaitable[list[Tensor]]] = _map_here,
) -> Prediction:
    """A pretrained model has no `classifier`, and a baseline has no `transformer`.

    A long text's windows are averaged: their vectors if the head was trained here, else logits.
    The server passes its runtime's `tokenize` and `map`, so that requests share batches.
    """
    description = description_of(classifier, transformer)
    if transformer is None:
        assert classifier is not None and classifier.static is not None
        rows = await map_batches(classifier.static.vectors, texts, _static_cost)
        lengths, counts, truncated = [1] * len(texts), [1] * len(texts), [False] * len(texts)
    else:
        encoded = await tokenize(
            transformer.tokenizer, texts, overflow, limit=description.max_tokens, offsets=False
        )
        windows = [window for text in encoded for window in text.windows]
        forward = transformer.pooler if classifier else transformer.class_logits
        rows = await map_batches(forward, windows)
        lengths, counts = list(map(len, windows)), [len(text.windows) for text in encoded]
        truncated = [text.truncated for text in encoded]

    reference = classifier.reference if classifier else None

    def join() -> Prediction:
        pooled = pool_windows(torch.stack(rows), lengths, counts)
        vectors, logits = (pooled, classifier.head(pooled)) if classifier else (None, pooled)
        if description.offset:
            logits = logits.double() + description.offset
        similarity = reference.similarity(pooled) if reference else None
        return Prediction(description, vectors, logits, counts, truncated, similarity)

    inline = _INLINE_COMPARED_ROWS if reference else _INLINE_ROWS
    return join() if len(rows) <= inline else await asyncio.to_thread(join)


def _static_cost(text: Pair) -> int:
    """A baseline's token costs far less than a transformer's, so a batch can hold more."""
    return (len(text[0]) + len(text[1] or "")) // 32 + 1
