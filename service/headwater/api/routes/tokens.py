"""A model's vocabulary, and a text's tokens."""

from typing import Annotated

from fastapi import Path, Response

from headwater.api.dependencies import RuntimeDep
from headwater.api.large_replies import large_reply
from headwater.api.routing import resource
from headwater.language_models import tokenization as operation
from headwater.schemas.tokens import TokenizeReply, TokenizeRequest, VocabularyReply

router = resource("Language models")


@router.post("/v1/tokenize", summary="Split texts into tokens", response_model=TokenizeReply)
async def tokenize(request: TokenizeRequest, runtime: RuntimeDep) -> Response:
    """Each token's id, text, bytes and offsets, for any text model and a text of any length."""
    reply = await operation.tokenize(runtime, request)
    return await large_reply(reply, sum(1 + result.count for result in reply.results))


@router.get("/v1/models/{name}/vocabulary", summary="List a model's tokens")
async def vocabulary(
    name: Annotated[str, Path(examples=["gpt2"])], runtime: RuntimeDep
) -> VocabularyReply:
    """Every token in the order of its id. `name` may be `name@3`."""
    return await operation.vocabulary(runtime, name)
