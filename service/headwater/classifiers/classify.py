"""Classifying, with a hub model's own head or with one trained here."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from headwater.engine.loaded import LoadedModel, ServedModel
from headwater.engine.runtime import Runtime
from headwater.errors import InvalidError, ModelUnavailableError
from headwater.schemas.classify import Classification, ClassifyReply, ClassifyRequest
from headwater.schemas.text import Pair, read_inputs
from headwater_models.classifier.description import Description
from headwater_models.classifier.inference import explain
from headwater_models.classifier.inference.head import pool_windows
from headwater_models.classifier.inference.model import Classifier
from headwater_models.notices import Notice
from headwater_models.transformer.kinds import Overflow
from headwater_models.transformer.tokens import WindowedText

_INLINE_NUMBERS = 256
_BYTES_PER_NUMBER = 26
# An explanation reads its text once for each word.
_MOST_EXPLAINED_CHARACTERS = 16_000_000


@dataclass(frozen=True)
class Outputs:
    logits: Tensor
    """(texts, labels), before any softmax or sigmoid. A numeric model's values."""
    windows: list[int]
    truncated: list[bool]


async def classify(runtime: Runtime, request: ClassifyRequest) -> ClassifyReply:
    texts = read_inputs(request.inputs, runtime.settings)
    served = await runtime.model(request.model, "classify")
    description = describe(served.loaded)
    shown = sorted(map(len, description.labels))[-(request.top_k or 0) :]
    size = len(texts) * sum(length + _BYTES_PER_NUMBER for length in shown)
    runtime.settings.enforce("max_reply_bytes", size, param="top_k")
    if request.explain:
        _check_explainable(runtime, texts)

    outputs = await class_outputs(runtime, served, texts, request.overflow)
    explanations: list[list[explain.Contribution] | None] = [None] * len(texts)
    if request.explain:
        # Without a word, a text that just fitted can take one more token.
        overflow: Overflow = "truncate" if request.overflow == "truncate" else "window"
        for index, (text, whole) in enumerate(zip(texts, outputs.logits, strict=True)):
            explanations[index] = await _explain(runtime, served, text, whole, overflow)

    def reply() -> ClassifyReply:
        verdicts = _verdicts(outputs.logits, description, request.top_k)
        rows = zip(verdicts, outputs.windows, outputs.truncated, explanations, strict=True)
        results = [
            Classification(
                **verdict, truncated=cut, windowed=count > 1, windows=count, explanation=explanation
            )
            for verdict, count, cut, explanation in rows
        ]
        return ClassifyReply(results=results, **served.reply_fields(_notices(outputs)))

    return reply() if outputs.logits.numel() <= _INLINE_NUMBERS else await asyncio.to_thread(reply)


def describe(loaded: LoadedModel) -> Description:
    """The task and labels of any classifier."""
    if isinstance(loaded.custom, Classifier):
        return loaded.custom.description
    assert loaded.transformer is not None
    return Description(task=loaded.transformer.task, labels=loaded.transformer.labels)


async def class_outputs(
    runtime: Runtime, served: ServedModel, texts: Sequence[Pair], overflow: Overflow | None = None
) -> Outputs:
    """A long text's windows are averaged: their vectors if we trained the head, else logits."""
    classifier: Classifier | None = served.loaded.custom
    if classifier:
        _check_pairs(served, classifier.description, texts)
    if classifier and classifier.static:
        rows = await runtime.map(classifier.static_outputs, texts, cost=_rough_tokens)
        return Outputs(_finite(served, torch.stack(rows)), [1] * len(texts), [False] * len(texts))

    model = served.transformer
    limit = classifier.description.max_tokens if classifier else None
    overflow = overflow or ("window" if classifier else "error")
    fitted = await runtime.tokenize(model.tokenizer, texts, overflow, limit=limit, offsets=False)
    windows = [window for text in fitted for window in text.windows]
    rows = await runtime.map(model.pooler if classifier else model.class_logits, windows)

    def join() -> Tensor:
        pooled = pool_windows(torch.stack(rows), list(map(len, windows)), _counts(fitted))
        return _finite(served, classifier.head(pooled) if classifier else pooled)

    logits = join() if len(rows) <= _INLINE_NUMBERS else await asyncio.to_thread(join)
    return Outputs(logits, _counts(fitted), [text.truncated for text in fitted])


def _verdicts(logits: Tensor, description: Description, top_k: int | None) -> list[dict[str, Any]]:
    labels = description.labels
    if description.task == "numeric":
        if logits.shape[1] == 1:
            return [{"value": value} for [value] in logits.tolist()]
        return [{"values": dict(zip(labels, row, strict=True))} for row in logits.tolist()]
    single = description.task == "single_label"
    verdicts = []
    for row in (logits.double().softmax(-1) if single else logits.double().sigmoid()).tolist():
        probs = dict(zip(labels, row, strict=True))
        ranked = sorted(probs, key=probs.__getitem__, reverse=True)
        verdict: dict[str, Any] = {
            "probs": {label: probs[label] for label in ranked[:top_k]} if top_k else probs
        }
        if single:
            verdict["prob"] = probs[ranked[0]]
            if verdict["prob"] >= (description.abstain_below or 0):
                verdict["label"] = ranked[0]
        else:
            verdict["labels"] = [one for one in ranked if probs[one] >= description.label_threshold]
        verdicts.append(verdict)
    return verdicts


async def _explain(
    runtime: Runtime, served: ServedModel, text: Pair, whole: Tensor, overflow: Overflow
) -> list[explain.Contribution]:
    occlusions = await asyncio.to_thread(explain.occlusions, *text)
    if not occlusions:
        return []
    occluded = await class_outputs(runtime, served, occlusions, overflow)
    return explain.contributions(*text, describe(served.loaded).task, whole, occluded.logits)


def _check_explainable(runtime: Runtime, texts: Sequence[Pair]) -> None:
    joined = [f"{text} {pair or ''}" for text, pair in texts]
    words = [len(text.split(maxsplit=explain.MAX_WORDS)) for text in joined]
    for text, count in zip(joined, words, strict=True):
        if count > explain.MAX_WORDS or count * len(text) > _MOST_EXPLAINED_CHARACTERS:
            raise InvalidError(
                f"An explanation covers at most {explain.MAX_WORDS:,} words of ordinary length, "
                f"and one input is longer ({len(text):,} characters). Explain a shorter passage.",
                code="too_many_words",
                param="inputs",
            )
    if sum(words) > runtime.settings.max_inputs:
        raise InvalidError(
            f"Each explained word counts as an input: these have {sum(words):,}, and max_inputs "
            f"is {runtime.settings.max_inputs:,}. Explain fewer texts at a time.",
            code="max_inputs",
            param="inputs",
        )


def _check_pairs(served: ServedModel, description: Description, texts: Sequence[Pair]) -> None:
    for index, (_, pair) in enumerate(texts):
        if (pair is not None) != description.pairs:
            trained, fix = (
                ("pairs of texts", "Send each input as {text, text_pair}")
                if description.pairs
                else ("single texts", "Leave text_pair out")
            )
            raise InvalidError(
                f"Model {served.version.name!r} was trained on {trained}, which inputs[{index}] "
                f"does not match. {fix}.",
                code="pair_mismatch",
                param="inputs",
            )


def _finite(served: ServedModel, logits: Tensor) -> Tensor:
    if not logits.isfinite().all():
        raise ModelUnavailableError(
            f"Model {served.version.key} gave NaN or infinity in {served.loaded.precision}. Serve "
            "it with --precision fp32, or replace its weights.",
            code="model_damaged",
            param="model",
        )
    return logits


def _notices(outputs: Outputs) -> list[Notice]:
    cut = sum(outputs.truncated)
    windowed = sum(count > 1 for count in outputs.windows)
    total = len(outputs.windows)
    return [
        Notice(code, f"{count:,} of {total:,} inputs did not fit the model and {fate}.")
        for code, count, fate in [
            ("truncated", cut, "lost their ends"),
            ("windowed", windowed, "were read in windows"),
        ]
        if count
    ]


def _counts(fitted: Sequence[WindowedText]) -> list[int]:
    return [len(text.windows) for text in fitted]


def _rough_tokens(text: Pair) -> int:
    """A baseline's token costs far less than a transformer's, so a batch can hold more."""
    return (len(text[0]) + len(text[1] or "")) // 32 + 1
