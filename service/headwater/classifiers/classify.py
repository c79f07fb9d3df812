"""Serves POST /v1/classify, for pretrained classifiers and for those trained here."""

import asyncio
from collections.abc import Callable, Sequence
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
from headwater_models.classifier.inference.prediction import Prediction, description_of, predict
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

    prediction = await class_outputs(runtime, served, texts, request.overflow)
    explanations: list[list[explain.Contribution] | None] = [None] * len(texts)
    if request.explain:
        # Removing a word can add a token, so a text that just fitted may no longer fit.
        overflow: Overflow = "truncate" if request.overflow == "truncate" else "window"
        for index, (text, whole) in enumerate(zip(texts, prediction.logits, strict=True)):
            answered = description.task == "single_label" and prediction.verdicts.answered[index]
            given = int(prediction.verdicts.chosen[index].argmax()) if answered else None
            explanations[index] = await _explain(runtime, served, text, given, whole, overflow)

    def reply() -> ClassifyReply:
        answers = _answers(prediction, request.top_k)
        if ids := observe and observe(served, texts, prediction):
            answers = [one | {"prediction_id": id} for one, id in zip(answers, ids, strict=True)]
        rows = zip(answers, prediction.windows, prediction.truncated, explanations, strict=True)
        results = [
            Classification(
                **answer, truncated=cut, windowed=count > 1, windows=count, explanation=explanation
            )
            for answer, count, cut, explanation in rows
        ]
        return ClassifyReply(results=results, **served.reply_fields(_notices(prediction)))

    small = prediction.logits.numel() <= _INLINE_NUMBERS
    return reply() if small else await asyncio.to_thread(reply)


def describe(loaded: LoadedModel) -> Description:
    """The task and labels of any classifier."""
    return description_of(loaded.custom, loaded.transformer)


async def class_outputs(
    runtime: Runtime, served: ServedModel, texts: Sequence[Pair], overflow: Overflow | None = None
) -> Prediction:
    """Check the inputs, predict through the runtime's shared batches, and check the logits."""
    classifier = served.loaded.custom
    if classifier:
        _check_pairs(served, classifier.description, texts)
    overflow = overflow or ("window" if classifier else "error")
    prediction = await predict(
        classifier, served.loaded.transformer, texts, overflow, runtime.tokenize, runtime.map
    )
    if not prediction.logits.sum(dtype=torch.float64).isfinite():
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
    given: int | None,
    whole: Tensor,
    overflow: Overflow,
) -> list[explain.Contribution]:
    occlusions = await asyncio.to_thread(explain.occlusions, *text)
    if not occlusions:
        return []
    occluded = await class_outputs(runtime, served, occlusions, overflow)
    return explain.contributions(*text, describe(served.loaded).task, whole, occluded.logits, given)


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


def _notices(prediction: Prediction) -> list[Notice]:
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
