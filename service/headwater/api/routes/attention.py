"""POST /v1/attention"""

import asyncio
from collections.abc import Sequence

from fastapi import Request, Response

from headwater.api.arrays import BINARY_OR_PICTURES, binary_reply, json_reply, numbers, wants_binary
from headwater.api.dependencies import RuntimeDep
from headwater.api.pictures import Picture, PictureDep
from headwater.api.routing import resource
from headwater.engine.runtime import Runtime
from headwater.errors import InvalidError
from headwater.inspection import attention as operation
from headwater.inspection import plots
from headwater.schemas.attention import AttentionReply, AttentionRequest

router = resource("Attention")


@router.post(
    "/v1/attention",
    summary="See where a model attends",
    response_model=AttentionReply,
    responses=BINARY_OR_PICTURES,
)
async def attention(
    request: AttentionRequest, http: Request, runtime: RuntimeDep, picture: PictureDep
) -> Response:
    """Attention maps of an encoder, a decoder or a classifier, for one text or a pair, in fp32.

    `include` chooses what comes back; `["summary"]` describes every head without sending a map.
    A reply that would be too large is refused with a selection that fits. For
    `Accept: application/octet-stream` the arrays come as a safetensors file. The picture is a heat
    map if one map is selected, and otherwise a grid of them.
    """
    if picture:
        return await _draw(picture, request, runtime)
    binary = wants_binary(http)
    found = await operation.attention(runtime, request, binary=binary)
    return await asyncio.to_thread(_reply, found, binary)


async def _draw(picture: Picture, request: AttentionRequest, runtime: Runtime) -> Response:
    part = next(
        (part for part in request.include if part in ("attention", "mean", "rollout")), None
    )
    if part is None:
        raise InvalidError(
            "A picture shows `attention`, `mean` or `rollout`. Put one of them in `include`.",
            code="nothing_to_draw",
            param="include",
        )
    only = request.model_copy(update={"include": [part]})
    found = await operation.attention(runtime, only, binary=True)
    outline, maps = found.outline, found.arrays[part]
    columns: Sequence[int | str] = outline.heads
    if part != "attention":
        maps, columns = maps[:, None], [part]
    if maps.shape[:2] != (1, 1):
        return await picture.draw(plots.attention_grid, maps, outline.layers, columns)
    shown = {"attention": f"head {columns[0]}", "mean": "mean of heads", "rollout": "rollout"}[part]
    return await picture.draw(
        plots.attention_map,
        [token.token for token in outline.tokens],
        maps[0, 0],
        title=f"{outline.model}: layer {outline.layers[0]}, {shown}",
        boundary=outline.pair_start,
    )


def _reply(found: operation.Attention, binary: bool) -> Response:
    outline = found.outline.model_dump()
    if binary:
        return binary_reply(outline, found.arrays)
    return json_reply(outline | {part: numbers(array) for part, array in found.arrays.items()})
