"""POST /v1/token-embeddings and /v1/neighbors"""

import asyncio

from fastapi import Request, Response

from headwater.api.arrays import BINARY_OR_PICTURES, binary_reply, json_reply, numbers, wants_binary
from headwater.api.dependencies import RuntimeDep
from headwater.api.pictures import PICTURES, PictureDep
from headwater.api.routing import resource
from headwater.inspection import plots
from headwater.inspection.neighbors import neighbors
from headwater.inspection.token_embeddings import TokenEmbeddings, token_embeddings
from headwater.schemas.neighbors import NeighborsReply, NeighborsRequest
from headwater.schemas.token_embeddings import TokenEmbeddingsReply, TokenEmbeddingsRequest

router = resource("Vectors")


@router.post(
    "/v1/token-embeddings",
    summary="Embed each token or word",
    response_model=TokenEmbeddingsReply,
    responses=BINARY_OR_PICTURES,
)
async def embed_tokens(
    request: TokenEmbeddingsRequest, http: Request, runtime: RuntimeDep, picture: PictureDep
) -> Response:
    """Vectors in context from any layer, or from the static word and position tables, in fp32.

    For `Accept: application/octet-stream` they come as one matrix in a safetensors file. The
    picture shows them in two dimensions.
    """
    binary = wants_binary(http)
    found = await token_embeddings(runtime, request, binary=binary or picture is not None)
    if picture:
        results = enumerate(found.outline["results"], 1)
        groups = [f"Text {number}" for number, result in results for _ in result["units"]]
        words = [unit["text"] for unit in found.units]
        return await picture.draw(plots.word_vectors, words, found.vectors, groups=groups)
    return await asyncio.to_thread(_reply, found, binary)


@router.post(
    "/v1/neighbors",
    summary="Find a word's nearest neighbours",
    response_model=NeighborsReply,
    responses=PICTURES,
)
async def find_neighbors(
    request: NeighborsRequest, runtime: RuntimeDep, picture: PictureDep
) -> NeighborsReply | Response:
    """The tokens closest in cosine to each word, in a model's static table or an uploaded file.

    With `positive` and `negative`, those closest to the words' sum: king − man + woman. The picture
    shows the words and their neighbours in two dimensions.
    """
    found = await neighbors(runtime, request, drawn=picture is not None)
    if not picture:
        return found.reply
    names, groups, vectors = await asyncio.to_thread(found.points)
    return await picture.draw(plots.word_vectors, names, vectors, groups=groups)


def _reply(found: TokenEmbeddings, binary: bool) -> Response:
    if binary:
        return binary_reply(found.outline, {"vectors": found.vectors})
    for unit, vector in zip(found.units, found.vectors, strict=True):
        unit["vector"] = numbers(vector)
    return json_reply(found.outline)
