"""From texts to vectors, logits and verdicts. Serving, evaluation and promotion all call this."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from headwater_models.classifier.data.examples import Matrix, Pair
from headwater_models.classifier.data.word_features import Floats
from headwater_models.classifier.description import Description
from headwater_models.classifier.inference.encoder import map_in_batches
from headwater_models.classifier.inference.fast_stage import FastStage, is_answered, logits_of
from headwater_models.classifier.inference.head import pool_windows
from headwater_models.classifier.inference.model import Classifier
from headwater_models.classifier.inference.verdicts import Flags, Verdicts
from headwater_models.classifier.objective import predictions
from headwater_models.transformer.kinds import Overflow, Task
from headwater_models.transformer.model import Transformer
from headwater_models.transformer.tokenizer import Tokenizer
from headwater_models.transformer.tokens import WindowedText

_INLINE_ROWS = 256  # more are pooled on a thread, so as not to block the event loop
_INLINE_COMPARED_ROWS = 1  # comparing a text with the reference vectors takes up to a millisecond
_INLINE_STAGE_COST = 8  # about a millisecond of a fast stage's work

Tokenize = Callable[..., Awaitable[list[WindowedText]]]
MapBatches = Callable[..., Awaitable[list[Any]]]


@dataclass(frozen=True)
class Prediction:
    description: Description
    vectors: Tensor | None
    """(texts, width). None for a pretrained classifier, whose network includes its head. NaN in
    the rows that a fast stage answered."""
    logits: Tensor
    """(texts, outputs), before any softmax or sigmoid. A numeric model's values."""
    windows: list[int]
    truncated: list[bool]
    similarity: Matrix | None = None
    """Each text's similarity to the training texts, if the model turns away off-topic texts."""
    fast: Flags | None = None
    """Whether the fast stage answered each text, if one was asked."""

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
    return _pretrained_description(transformer.task, transformer.labels)


@lru_cache(64)
def _pretrained_description(task: Task, labels: tuple[str, ...]) -> Description:
    return Description(task=task, labels=labels)


async def _tokenize_here(tokenizer: Tokenizer, *args: Any, **kwargs: Any) -> list[WindowedText]:
    return tokenizer.encode_windows(*args, **kwargs)


async def _map_here(*args: Any) -> list[Tensor]:
    return map_in_batches(*args)


async def predict(
    classifier: Classifier | None,
    transformer: Transformer | None,
    texts: Sequence[Pair],
    overflow: Overflow = "window",
    tokenize: Tokenize = _tokenize_here,
    map_batches: MapBatches = _map_here,
) -> Prediction:
    """A pretrained model has no `classifier`, and a baseline has no `transformer`.

    A long text's windows are averaged: their vectors if the head was trained here, else logits.
    The server passes its runtime's `tokenize` and `map`, so that requests share batches.
    """
    description = description_of(classifier, transformer)
    encode = partial(_encode, classifier, transformer, overflow, tokenize, map_batches)
    if not (classifier and classifier.fast and transformer and (rule := description.fast)):
        return await encode(texts)

    scores = await stage_scores(classifier.fast, texts, map_batches)
    fast = is_answered(rule, scores)
    if overflow != "window":  # only the tokenizer can tell which texts to refuse or to truncate
        limit = description.max_tokens
        encoded = await tokenize(transformer.tokenizer, texts, overflow, limit=limit, offsets=False)
        fast &= [not text.truncated for text in encoded]
    rest = np.flatnonzero(~fast)
    logits = torch.from_numpy(logits_of(rule, scores))
    vectors = torch.full((len(texts), transformer.network.geometry.width), torch.nan)
    windows, truncated = np.ones(len(texts), dtype=int), np.zeros(len(texts), dtype=bool)
    similarity = np.full(len(texts), np.inf) if classifier.reference else None
    if len(rest):
        passed = await encode([texts[at] for at in rest.tolist()])
        assert passed.vectors is not None
        logits[rest], vectors[rest] = (
            passed.logits / rule.encoder_temperature,
            passed.vectors.to(vectors),
        )
        windows[rest], truncated[rest] = passed.windows, passed.truncated
        if similarity is not None:
            similarity[rest] = passed.similarity
    return Prediction(
        description, vectors, logits, windows.tolist(), truncated.tolist(), similarity, fast
    )


async def stage_scores(stage: FastStage, texts: Sequence[Pair], map_batches: MapBatches) -> Floats:
    """A few short texts are scored at once, so that they do not wait for the encoder's batches."""
    if len(texts) <= _INLINE_STAGE_COST and sum(map(_stage_cost, texts)) <= _INLINE_STAGE_COST:
        return stage.read_texts(texts)
    return torch.stack(await map_batches(stage.rows, texts, _stage_cost)).numpy()


async def _encode(
    classifier: Classifier | None,
    transformer: Transformer | None,
    overflow: Overflow,
    tokenize: Tokenize,
    map_batches: MapBatches,
    texts: Sequence[Pair],
) -> Prediction:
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


def _stage_cost(text: Pair) -> int:
    """In an encoder's tokens."""
    return len(text[0]) // 256 + 1


def _static_cost(text: Pair) -> int:
    """A baseline's token costs far less than a transformer's, so a batch can hold more."""
    return (len(text[0]) + len(text[1] or "")) // 32 + 1
