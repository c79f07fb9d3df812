"""Serves POST /v1/classify, for pretrained classifiers and for those trained here."""

import asyncio
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from headwater.engine.loaded import LoadedModel, ServedModel
from headwater.engine.runtime import Runtime
from headwater.errors import InvalidError, ModelUnavailableError
from headwater.schemas.classify import Classification, ClassifyReply, ClassifyRequest
from headwater.schemas.text import Pair, read_inputs
from headwater.tables.table import quoted
from headwater_models.classifier.description import Description
from headwater_models.classifier.inference import explain
from headwater_models.classifier.inference.fast_stage import logits_of
from headwater_models.classifier.inference.prediction import (
    Prediction,
    description_of,
    predict,
    stage_scores,
)
from headwater_models.notices import Notice
from headwater_models.transformer.kinds import Overflow

_INLINE_NUMBERS = 256
_BYTES_PER_NUMBER = 26
# An explanation reads its text once for each word.
_MOST_EXPLAINED_CHARACTERS = 16_000_000

# Sees each prediction before the reply is built, and may give each text's `prediction_id`.
Observer = Callable[[ServedModel, Sequence[Pair], Prediction], Sequence[str] | None]


async def classify(
    runtime: Runtime, request: ClassifyRequest, observe: Observer | None = None
) -> ClassifyReply:
    texts = read_inputs(request.inputs, runtime.settings)
    served = await runtime.model(request.model, "classify")
    description = describe(served.loaded)
    shown = sorted(map(len, description.labels))[-(request.top_k or 0) :]
    size = len(texts) * sum(length + _BYTES_PER_NUMBER for length in shown)
    runtime.settings.enforce("max_reply_bytes", size, param="top_k")
    if request.explain:
        _check_explainable(runtime, texts)
    explained = _explained_label(request, description)

    prediction = await class_outputs(runtime, served, texts, request.overflow, fast=request.fast)
    explanations: list[list[explain.Contribution] | None] = [None] * len(texts)
    if request.explain:
        # Removing a word can add a token, so a text that just fitted may no longer fit.
        overflow: Overflow = "truncate" if request.overflow == "truncate" else "window"
        explanations = [
            await _explain(runtime, served, text, prediction, index, explained, overflow)
            for index, text in enumerate(texts)
        ]

    def reply() -> ClassifyReply:
        answers = _answers(prediction, request.top_k)
        if ids := observe and observe(served, texts, prediction):
            answers = [one | {"prediction_id": id} for one, id in zip(answers, ids, strict=True)]
        if description.fast:
            fast = [False] * len(texts) if prediction.fast is None else prediction.fast.tolist()
            for answer, is_fast in zip(answers, fast, strict=True):
                answer["stage"] = "fast" if is_fast else "encoder"
        rows = zip(answers, prediction.windows, prediction.truncated, explanations, strict=True)
        results = [
            Classification(
                **answer, truncated=cut, windowed=count > 1, windows=count, explanation=explanation
            )
            for answer, count, cut, explanation in rows
        ]
        return ClassifyReply(results=results, **served.reply_fields(overflow_notices(prediction)))

    small = prediction.logits.numel() <= _INLINE_NUMBERS
    return reply() if small else await asyncio.to_thread(reply)


def describe(loaded: LoadedModel) -> Description:
    """The task and labels of any classifier."""
    return description_of(loaded.custom, loaded.transformer)


async def class_outputs(
    runtime: Runtime,
    served: ServedModel,
    texts: Sequence[Pair],
    overflow: Overflow | None = None,
    *,
    fast: bool = True,
    param: str = "inputs",
) -> Prediction:
    """Check the inputs, predict through the runtime's shared batches, and check the logits.

    Without `fast`, the encoder answers every text, so each has a vector.
    """
    classifier = served.loaded.custom
    if classifier:
        _check_pairs(served, classifier.description, texts)
        classifier = classifier if fast else classifier.without_fast_stage()
    overflow = overflow or ("window" if classifier else "error")
    transformer = served.loaded.transformer
    map_batches = partial(runtime.map, encoder=transformer)
    tokenize = partial(runtime.tokenize, param=param)
    prediction = await predict(classifier, transformer, texts, overflow, tokenize, map_batches)
    if not math.isfinite(prediction.logits.sum(dtype=torch.float64).item()):
        raise ModelUnavailableError(
            f"Model {served.version.key} gave NaN or infinity in {served.loaded.precision}. Serve "
            "it with --precision fp32, or replace its weights.",
            code="model_damaged",
            param="model",
        )
    return prediction


def _answers(prediction: Prediction, top_k: int | None) -> list[dict[str, Any]]:
    """For each text, the fields of `Classification` that depend on the task."""
    description, rows = prediction.description, prediction.scores.tolist()
    labels, verdicts = description.labels, prediction.verdicts
    if description.task == "numeric":
        if len(labels) > 1:
            return [{"values": dict(zip(labels, row, strict=True))} for row in rows]
        values = zip(rows, verdicts.reasons, strict=True)
        return [{"abstained": why} if why else {"value": value} for [value], why in values]
    answers = []
    for row, chosen, why in zip(rows, verdicts.chosen, verdicts.reasons, strict=True):
        probs = dict(zip(labels, row, strict=True))
        given = sorted((labels[at] for at in chosen.nonzero()[0]), key=lambda one: -probs[one])
        answer: dict[str, Any] = {"labels": [] if why else given}
        if description.task == "single_label":
            answer = {"prob": max(row)} if why else {"label": given[0], "prob": probs[given[0]]}
        if top_k:
            probs = dict(sorted(probs.items(), key=lambda item: -item[1])[:top_k])
        answers.append(answer | {"probs": probs, "abstained": why})
    return answers


async def _explain(
    runtime: Runtime,
    served: ServedModel,
    text: Pair,
    prediction: Prediction,
    index: int,
    label: int | None,
    overflow: Overflow,
) -> list[explain.Contribution]:
    """The stage that answered the text also scores it without each word, however sure it is."""
    occlusions = await asyncio.to_thread(explain.occlusions, *text)
    if not occlusions:
        return []
    task, rule = prediction.description.task, prediction.description.fast
    if rule and prediction.fast is not None and prediction.fast[index]:
        scores = await stage_scores(served.loaded.custom.fast, occlusions, runtime.map)
        occluded = torch.from_numpy(logits_of(rule, scores))
    else:
        occluded = (await class_outputs(runtime, served, occlusions, overflow, fast=False)).logits
        occluded = occluded / rule.encoder_temperature if rule else occluded
    if label is None and task == "single_label" and prediction.verdicts.answered[index]:
        label = int(prediction.verdicts.chosen[index].argmax())
    return explain.contributions(*text, task, prediction.logits[index], occluded, label)


def _explained_label(request: ClassifyRequest, description: Description) -> int | None:
    if (label := request.explain_label) is None:
        return None
    if not request.explain:
        raise InvalidError("`explain_label` needs `explain: true`.", param="explain_label")
    if label not in description.labels:
        known = f"Its labels are {quoted(description.labels)}" if description.labels else ""
        raise InvalidError(
            f"The model has no label {quoted([label])}. {known or 'It predicts a number'}.",
            code="unknown_label",
            param="explain_label",
        )
    return description.labels.index(label)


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


def overflow_notices(prediction: Prediction) -> list[Notice]:
    cut = sum(prediction.truncated)
    windowed = sum(count > 1 for count in prediction.windows)
    total = len(prediction.windows)
    return [
        Notice(code, f"{count:,} of {total:,} inputs did not fit the model and {effect}.")
        for code, count, effect in [
            ("truncated", cut, "were truncated"),
            ("windowed", windowed, "were read in windows"),
        ]
        if count
    ]
