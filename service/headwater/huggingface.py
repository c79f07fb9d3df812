"""Hugging Face's inference tasks, in terms of our own operations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from headwater.classifiers.classify import class_outputs, describe
from headwater.engine.loaded import ServedModel
from headwater.engine.runtime import Runtime
from headwater.errors import InvalidError
from headwater.language_models.fill_mask import fill_mask
from headwater.language_models.rank import rank
from headwater.schemas.base import ModelReply
from headwater.schemas.fill_mask import FillMaskRequest, Mask
from headwater.schemas.huggingface import ClassificationTask, FillMaskTask, ZeroShotTask
from headwater.schemas.rank import RankRequest
from headwater.schemas.text import read_inputs
from headwater_models.notices import Notice

_LABEL_BYTES = 50  # {"label":"","score":0.12345678901234567},
_FUNCTIONS = {"single_label": "softmax", "multi_label": "sigmoid", "numeric": "none"}


@dataclass(frozen=True)
class TaskReply:
    body: list[Any]
    answered: ModelReply


async def text_classification(runtime: Runtime, model: str, task: ClassificationTask) -> TaskReply:
    texts = read_inputs(task.inputs, runtime.settings)
    served = await runtime.model(model, "classify")
    description, parameters = describe(served.loaded), task.parameters
    labels = description.labels or ("LABEL_0",)
    shown = sorted(map(len, labels))[-(parameters.top_k or 0) :]
    size = len(texts) * sum(length + _LABEL_BYTES for length in shown)
    runtime.settings.enforce("max_reply_bytes", size, param="parameters.top_k")

    outputs = await class_outputs(
        runtime, served, texts, "truncate" if parameters.truncation else None
    )
    scores = outputs.logits.double()
    match parameters.function_to_apply or _FUNCTIONS[description.task]:
        case "softmax":
            scores = scores.softmax(-1)
        case "sigmoid":
            scores = scores.sigmoid()
    flags = {"truncated": any(outputs.truncated), "windowed": max(outputs.windows) > 1}
    notices = [Notice(code, f"Some inputs were {code}.") for code, found in flags.items() if found]
    return TaskReply(
        [_ranked(labels, row, parameters.top_k) for row in scores],
        ModelReply(**served.reply_fields(notices)),
    )


async def mask_filling(runtime: Runtime, model: str, task: FillMaskTask) -> TaskReply:
    """As in transformers' pipeline, several texts and several masks each add a list level."""
    top_k, targets = task.parameters.top_k, task.parameters.targets
    fields = {"inputs": task.inputs, "top_k": 0 if targets else top_k, "targets": targets}
    request = FillMaskRequest.model_validate({"model": model, **fields})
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
    independent = task.parameters.multi_label
    scorer = _entailment if served.version.kind == "classifier" else _likelihood
    body = [
        _ranked(labels, await scorer(runtime, served, text, hypotheses, independent))
        for text in texts
    ]
    return TaskReply(
        body[0] if isinstance(task.inputs, str) else body, ModelReply(**served.reply_fields())
    )


async def _entailment(
    runtime: Runtime, served: ServedModel, text: str, hypotheses: list[str], independent: bool
) -> Tensor:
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
    logits = (await class_outputs(runtime, served, pairs)).logits.double()
    if not independent and len(hypotheses) > 1:
        return logits[:, entails].softmax(0)
    named = (at for at, name in enumerate(classes) if name.startswith("contradict"))
    contradicts = next(named, -1 if entails == 0 else 0)
    return (logits[:, entails] - logits[:, contradicts]).sigmoid()


async def _likelihood(
    runtime: Runtime, served: ServedModel, text: str, hypotheses: list[str], independent: bool
) -> Tensor:
    """How much the text raises each hypothesis's probability, so common words get no advantage."""
    if independent or len(hypotheses) == 1:
        raise InvalidError(
            "A language model can only compare labels. Give two or more without `multi_label`, or "
            "use a model trained for natural language inference.",
            code="wrong_model_kind",
            param="parameters.multi_label",
        )
    candidates = [f" {hypothesis}" for hypothesis in hypotheses]

    async def logprobs(context: str | None) -> Tensor:
        request = RankRequest(model=served.version.key, context=context, candidates=candidates)
        found = [result.logprob for result in (await rank(runtime, request)).results]
        if None in found:
            raise InvalidError(
                "This model gives a hypothesis zero probability. Reword the labels.",
                param="parameters.candidate_labels",
            )
        return torch.tensor(found, dtype=torch.float64)

    return (await logprobs(text) - await logprobs(None)).softmax(0)


def _ranked(labels: Sequence[str], scores: Tensor, top_k: int | None = None) -> list[Any]:
    best = sorted(zip(labels, scores.tolist(), strict=True), key=lambda pair: -pair[1])[:top_k]
    return [{"label": label, "score": score} for label, score in best]


def _unwrapped(lists: list[list[Any]]) -> list[Any]:
    return lists[0] if len(lists) == 1 else lists
