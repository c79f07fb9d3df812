"""Hugging Face's inference tasks, in terms of our own operations."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from headwater.classifiers.classify import Observer, class_outputs, describe
from headwater.embeddings.embed import Embedded, embed
from headwater.engine.loaded import ServedModel
from headwater.engine.runtime import Runtime
from headwater.errors import InvalidError
from headwater.language_models.fill_mask import fill_mask
from headwater.language_models.rank import rank
from headwater.schemas.base import ModelReply
from headwater.schemas.fill_mask import FillMaskRequest, Mask
from headwater.schemas.huggingface import (
    ClassificationTask,
    FeatureExtractionTask,
    FillMaskTask,
    ZeroShotParameters,
    ZeroShotTask,
)
from headwater.schemas.rank import RankRequest
from headwater.schemas.text import read_inputs
from headwater_models.classifier.inference.prediction import Prediction
from headwater_models.errors import InputError
from headwater_models.notices import Notice
from headwater_models.transformer.kinds import Overflow

_LABEL_BYTES = 50  # {"label":"","score":0.12345678901234567},
_INLINE_SCORES = 256
_FUNCTIONS = {"single_label": "softmax", "multi_label": "sigmoid", "numeric": "none"}


@dataclass(frozen=True)
class TaskReply:
    body: list[Any]
    answered: ModelReply


async def text_classification(
    runtime: Runtime, model: str, task: ClassificationTask, observe: Observer | None = None
) -> TaskReply:
    texts = read_inputs(task.inputs, runtime.settings)
    served = await runtime.model(model, "classify")
    description, parameters = describe(served.loaded), task.parameters
    labels = description.labels or ("LABEL_0",)
    shown = sorted(map(len, labels))[-(parameters.top_k or 0) :]
    size = len(texts) * sum(length + _LABEL_BYTES for length in shown)
    runtime.settings.enforce("max_reply_bytes", size, param="parameters.top_k")

    truncate = (
        bool(parameters.max_length) if parameters.truncation is None else parameters.truncation
    )
    if truncate and parameters.max_length:
        served = _with_truncation(served, limit=parameters.max_length)
    with too_long_advice("Shorten it, or set parameters.truncation to true."):
        outputs = await class_outputs(runtime, served, texts, "truncate" if truncate else None)
    scores = outputs.logits.double()
    match parameters.function_to_apply or _default_function(served):
        case "softmax":
            scores = scores.softmax(-1)
        case "sigmoid":
            scores = scores.sigmoid()
    notices = _notices(truncated=any(outputs.truncated), windowed=max(outputs.windows) > 1)
    if description.safeguarded:
        reasons = filter(None, dict.fromkeys(outputs.verdicts.reasons))
        notices += [Notice(reason, "The model abstained on some inputs.") for reason in reasons]

    def body() -> list[Any]:
        if observe:
            observe(served, texts, outputs)
        ranked = (_ranked(labels, row) for row in scores)
        decided = _as_decided(ranked, outputs) if description.safeguarded else ranked
        return [row[: parameters.top_k] for row in decided]

    found = body() if scores.numel() <= _INLINE_SCORES else await asyncio.to_thread(body)
    return TaskReply(found, ModelReply(**served.reply_fields(notices)))


async def mask_filling(runtime: Runtime, model: str, task: FillMaskTask) -> TaskReply:
    """As in transformers' pipeline, several texts and several masks each add a list level."""
    top_k, targets = task.parameters.top_k, task.parameters.targets
    fields = {"inputs": task.inputs, "top_k": 0 if targets else top_k, "targets": targets}
    request = FillMaskRequest.model_validate({"model": model, **fields})
    with too_long_advice("Shorten it, or use POST /v1/fill-mask, which has `overflow`."):
        reply = await fill_mask(runtime, request)

    def fillings(mask: Mask) -> list[dict[str, Any]]:
        return [
            {
                "score": one.prob,
                "sequence": one.sequence,
                "token": one.ids[0],
                "token_str": one.token,
            }
            for one in sorted(mask.targets or mask.top, key=lambda one: -one.logprob)[:top_k]
        ]

    texts = [_unwrapped([fillings(mask) for mask in result.masks]) for result in reply.results]
    return TaskReply(_unwrapped(texts), reply)


async def feature_extraction(
    runtime: Runtime, model: str, task: FeatureExtractionTask, number_bytes: int
) -> Embedded:
    with too_long_advice("Shorten it, or set truncate to true."):
        return await embed(
            runtime,
            model,
            [text for text, _ in read_inputs(task.inputs, runtime.settings)],
            overflow="truncate" if task.truncate else "error",
            normalize=task.normalize,
            dimensions=task.dimensions,
            number_bytes=number_bytes,
        )


async def zero_shot_classification(runtime: Runtime, model: str, task: ZeroShotTask) -> TaskReply:
    """Score a hypothesis for each label, with an entailment model or a language model."""
    texts = [text for text, _ in read_inputs(task.inputs, runtime.settings)]
    labels, template = task.parameters.candidate_labels, task.parameters.hypothesis_template
    runtime.settings.enforce("max_inputs", len(texts) * len(labels), param="inputs")
    # Not str.format, through which a template could read attributes or allocate gigabytes.
    before, slot, after = template.partition("{}")
    if not slot:
        raise InvalidError(
            'The template needs `{}` where the label goes, as in "This example is {}."',
            param="parameters.hypothesis_template",
        )
    hypotheses = [before + label + after for label in labels]
    served = await runtime.model(model, "zero_shot")
    scorer = _entailment if served.version.kind == "classifier" else _likelihood
    body, notices = [], []
    for index, text in enumerate(texts):
        name = f"inputs[{index}]" if len(texts) > 1 else "inputs"
        advice = "Shorten it, or set parameters.truncation to true."
        if task.parameters.truncation:
            advice = "Shorten the labels or the template, which are never truncated."
        with too_long_advice(advice, param=name):
            scores, own = await scorer(runtime, served, text, hypotheses, task.parameters)
        body.append(_ranked(labels, scores))
        notices += own
    return TaskReply(
        body[0] if isinstance(task.inputs, str) else body,
        ModelReply(**served.reply_fields(dict.fromkeys(notices))),
    )


@contextmanager
def too_long_advice(advice: str, *, param: str | None = None) -> Iterator[None]:
    """Replace the advice to set `overflow`, which these routes lack, in a too-long error.

    `param` names the text at fault if the operation knows it by another name.
    """
    try:
        yield
    except InputError as error:
        if error.code != "context_length_exceeded":
            raise
        cause = error.message.partition(". ")[0]
        if param:
            cause = f"{param}, with a hypothesis, {cause.partition(' ')[2]}"
        raise InvalidError(
            f"{cause}. {advice}", code=error.code, param=param or error.param
        ) from None


def _default_function(served: ServedModel) -> str:
    """As in transformers' pipeline, one output gets a sigmoid unless it is a regression."""
    task = describe(served.loaded).task
    if task == "numeric" and not served.loaded.custom:
        return "none" if served.transformer.config.problem_type == "regression" else "sigmoid"
    return _FUNCTIONS[task]


def _with_truncation(
    served: ServedModel, *, limit: int | None = None, only_first: bool = False
) -> ServedModel:
    if (model := served.loaded.transformer) is None:
        return served  # a baseline reads a text of any length
    context = min(limit or model.tokenizer.context, model.tokenizer.context)
    tokenizer = model.tokenizer.variant(context=context, only_first=only_first)
    loaded = replace(served.loaded, transformer=replace(model, tokenizer=tokenizer))
    return replace(served, loaded=loaded)


def _notices(**flags: bool) -> list[Notice]:
    return [Notice(code, f"Some inputs were {code}.") for code, found in flags.items() if found]


async def _entailment(
    runtime: Runtime,
    served: ServedModel,
    text: str,
    hypotheses: list[str],
    options: ZeroShotParameters,
) -> tuple[Tensor, list[Notice]]:
    """Yin, Hay and Roth 2019."""
    classes = [label.lower() for label in describe(served.loaded).labels]
    entails = next((at for at, name in enumerate(classes) if name.startswith("entail")), None)
    if entails is None or len(classes) < 2:
        raise InvalidError(
            f"Model {served.version.name!r} has no `entailment` label. Zero-shot classification "
            "needs a model trained for natural language inference, or a language model.",
            code="wrong_model_kind",
            param="model",
        )
    pairs = [(text, hypothesis) for hypothesis in hypotheses]
    if options.truncation:
        served = _with_truncation(served, only_first=True)
    outputs = await class_outputs(
        runtime, served, pairs, "truncate" if options.truncation else None
    )
    logits = outputs.logits.double()
    notices = _notices(truncated=any(outputs.truncated), windowed=max(outputs.windows) > 1)
    if not options.multi_label and len(hypotheses) > 1:
        return logits[:, entails].softmax(0), notices
    named = (at for at, name in enumerate(classes) if name.startswith("contradict"))
    contradicts = next(named, -1 if entails == 0 else 0)
    return (logits[:, entails] - logits[:, contradicts]).sigmoid(), notices


async def _likelihood(
    runtime: Runtime,
    served: ServedModel,
    text: str,
    hypotheses: list[str],
    options: ZeroShotParameters,
) -> tuple[Tensor, list[Notice]]:
    """How much the text raises each hypothesis's probability, so common words get no advantage."""
    if options.multi_label or len(hypotheses) == 1:
        raise InvalidError(
            "A language model can only compare labels. Give two or more without `multi_label`, or "
            "use a model trained for natural language inference.",
            code="wrong_model_kind",
            param="parameters.multi_label",
        )
    candidates = [f" {hypothesis}" for hypothesis in hypotheses]

    overflow: Overflow = "truncate" if options.truncation else "error"

    async def logprobs(context: str | None) -> tuple[Tensor, bool]:
        request = RankRequest(
            model=served.version.key, context=context, candidates=candidates, overflow=overflow
        )
        reply = await rank(runtime, request)
        found = [result.logprob for result in reply.results]
        if None in found:
            raise InvalidError(
                "This model gives a hypothesis zero probability. Reword the labels.",
                param="parameters.candidate_labels",
            )
        return torch.tensor(found, dtype=torch.float64), reply.truncated

    (after_text, truncated), (alone, _) = await logprobs(text), await logprobs(None)
    return (after_text - alone).softmax(0), _notices(truncated=truncated)


def _ranked(labels: Sequence[str], scores: Tensor) -> list[Any]:
    best = sorted(zip(labels, scores.tolist(), strict=True), key=lambda pair: -pair[1])
    return [{"label": label, "score": score} for label, score in best]


def _as_decided(ranked: Iterable[list[Any]], outputs: Prediction) -> Iterator[list[Any]]:
    """For each text, first the labels that /v1/classify gives it; nothing where that abstains."""
    labels, verdicts = outputs.description.labels, outputs.verdicts
    for row, chosen, answered in zip(ranked, verdicts.chosen, verdicts.answered, strict=True):
        given = set(compress(labels, chosen))
        yield sorted(row, key=lambda one: one["label"] not in given) if answered else []


def _unwrapped(lists: list[list[Any]]) -> list[Any]:
    return lists[0] if len(lists) == 1 else lists
