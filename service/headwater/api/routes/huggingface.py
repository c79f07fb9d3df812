"""POST /hf/{task}/{model}, for Hugging Face's `InferenceClient`."""

import asyncio
from typing import Annotated, Any

from fastapi import Path, Response

from headwater import huggingface as tasks
from headwater.api.arrays import json_reply, model_headers, numbers
from headwater.api.dependencies import RuntimeDep
from headwater.api.routes.monitoring import RecorderDep
from headwater.api.routing import resource
from headwater.errors import NotFoundError
from headwater.inspection.token_positions import JSON_NUMBER_BYTES
from headwater.schemas.huggingface import (
    ClassificationTask,
    FeatureExtractionTask,
    FilledMask,
    FillMaskTask,
    ScoredLabel,
    TokenClassificationTask,
    TokenEntity,
    ZeroShotTask,
)
from headwater.taggers.huggingface import find_entities

router = resource("Hugging Face")


def _model_path(example: str) -> Any:
    description = "A served model: `name` or `name@3`."
    return Path(min_length=1, max_length=200, description=description, examples=[example])


Classifier = Annotated[str, _model_path("sentiment")]
Tagger = Annotated[str, _model_path("names")]
MaskedModel = Annotated[str, _model_path("bert")]
Encoder = Annotated[str, _model_path("minilm")]
ZeroShotModel = Annotated[str, _model_path("gpt2")]


@router.post(
    "/hf/text-classification/{model:path}",
    summary="Classify, as Hugging Face does",
    response_model=list[list[ScoredLabel]],
)
async def text_classification(
    model: Classifier, task: ClassificationTask, runtime: RuntimeDep, recorder: RecorderDep
) -> Response:
    """For each text, its labels from the likeliest down."""
    return _reply(await tasks.text_classification(runtime, model, task, recorder.observe))


@router.post(
    "/hf/token-classification/{model:path}",
    summary="Find spans, as Hugging Face does",
    response_model=list[TokenEntity | list[TokenEntity]],
)
async def token_classification(
    model: Tagger, task: TokenClassificationTask, runtime: RuntimeDep
) -> Response:
    """A text's spans, or a list of them for each of several texts."""
    return _reply(tasks.TaskReply(*await find_entities(runtime, model, task)))


@router.post(
    "/hf/fill-mask/{model:path}",
    summary="Fill masks, as Hugging Face does",
    response_model=list[FilledMask | list[FilledMask | list[FilledMask]]],
)
async def hf_fill_mask(model: MaskedModel, task: FillMaskTask, runtime: RuntimeDep) -> Response:
    """The likeliest fillings. Several texts, and several masks, each add a level of nesting."""
    return _reply(await tasks.mask_filling(runtime, model, task))


@router.post(
    "/hf/feature-extraction/{model:path}",
    summary="Embed, as Hugging Face does",
    response_model=list[float] | list[list[float]],
)
async def feature_extraction(
    model: Encoder, task: FeatureExtractionTask, runtime: RuntimeDep
) -> Response:
    """One pooled vector for a text, or a matrix for a list of texts."""
    found = await tasks.feature_extraction(runtime, model, task, JSON_NUMBER_BYTES)
    vectors = found.vectors[0] if isinstance(task.inputs, str) else found.vectors
    return json_reply(await asyncio.to_thread(numbers, vectors), model_headers(found.answered))


@router.post(
    "/hf/zero-shot-classification/{model:path}",
    summary="Classify among any labels, as Hugging Face does",
    response_model=list[ScoredLabel | list[ScoredLabel]],
)
async def zero_shot_classification(
    model: ZeroShotModel, task: ZeroShotTask, runtime: RuntimeDep
) -> Response:
    """Rank labels with a natural language inference model, or with a language model."""
    return _reply(await tasks.zero_shot_classification(runtime, model, task))


@router.post("/hf/{task}/{model:path}", include_in_schema=False)
async def unknown_task(task: str) -> Response:
    raise NotFoundError(
        f"There is no task {task[:64]!r}. The tasks are text-classification, "
        "token-classification, fill-mask, feature-extraction and zero-shot-classification.",
        code="unknown_task",
        param="task",
    )


def _reply(reply: tasks.TaskReply) -> Response:
    return json_reply(reply.body, model_headers(reply.answered))
