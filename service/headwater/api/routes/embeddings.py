"""POST /v1/embeddings, compatible with OpenAI's API."""

import asyncio
from base64 import b64encode

from fastapi import Response

from headwater.api.arrays import json_reply, model_headers, numbers
from headwater.api.dependencies import RuntimeDep
from headwater.api.routing import resource
from headwater.embeddings.embed import Embedded, embed
from headwater.inspection.token_positions import JSON_NUMBER_BYTES
from headwater.schemas.embeddings import EmbeddingsReply, EmbeddingsRequest
from headwater.schemas.text import read_inputs

router = resource("Vectors")

_BASE64_NUMBER_BYTES = 16 / 3
_INLINE_TEXTS = 64


@router.post("/v1/embeddings", summary="Embed texts", response_model=EmbeddingsReply)
async def embeddings(request: EmbeddingsRequest, runtime: RuntimeDep) -> Response:
    """One vector for each text, with the model's own pooling, normalisation and length limit.

    OpenAI's clients work as they are. Headers say which version and precision answered.
    """
    texts = [text for text, _ in read_inputs(request.input, runtime.settings, param="input")]
    packed = request.encoding_format == "base64"
    found = await embed(
        runtime,
        request.model,
        texts,
        overflow=request.overflow,
        normalize=request.normalize,
        dimensions=request.dimensions,
        param="input",
        number_bytes=_BASE64_NUMBER_BYTES if packed else JSON_NUMBER_BYTES,
    )
    if len(texts) <= _INLINE_TEXTS:
        return _reply(found, packed)
    return await asyncio.to_thread(_reply, found, packed)


def _reply(found: Embedded, packed: bool) -> Response:
    data = [
        {
            "object": "embedding",
            "index": index,
            "embedding": b64encode(vector.data).decode() if packed else numbers(vector),
        }
        for index, vector in enumerate(found.vectors)
    ]
    body = {
        "object": "list",
        "data": data,
        "model": found.answered.model,
        "usage": {"prompt_tokens": found.tokens, "total_tokens": found.tokens},
        "notices": found.answered.notices,
    }
    return json_reply(body, model_headers(found.answered))
