"""A text's attention maps, with their scores, queries, keys and values."""

import asyncio
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from headwater.engine.loaded import ServedModel
from headwater.engine.runtime import Runtime
from headwater.errors import InvalidError, TooLargeError
from headwater.inspection import token_positions
from headwater.schemas.attention import AttentionOutline, AttentionRequest, AttentionToken
from headwater.schemas.indices import from_start
from headwater.schemas.text import TextPair, read_inputs
from headwater_models.inspection.attention import Inspection
from headwater_models.inspection.selection import TOKEN_PARTS, Selection
from headwater_models.notices import Notice
from headwater_models.transformer.files import unsupported
from headwater_models.transformer.model import Transformer
from headwater_models.transformer.tokens import WindowedText, apply_overflow

# A layer's maps are in memory while it is processed, and are quadratic in the length.
MAX_TOKENS = 1024


@dataclass(frozen=True)
class Attention:
    outline: AttentionOutline
    arrays: dict[str, NDArray[np.float32]]
    """By reply field name. A masked score is -inf."""


async def attention(
    runtime: Runtime, request: AttentionRequest, *, binary: bool = False
) -> Attention:
    """`binary` says how the arrays will be sent, and so how many numbers a reply may hold."""
    pair = TextPair(text=request.text, text_pair=request.text_pair)
    [text] = read_inputs(pair, runtime.settings, param="text")
    served = await runtime.model(request.model, exact=True)
    model = served.transformer
    selection = _select(request, model)
    encoded = await asyncio.to_thread(_tokenize, served, request)
    [tokens] = encoded.windows
    describe = partial(token_positions.describe_units, served, tokens, text, request.level)
    units, names = await asyncio.to_thread(describe)
    _check_size(selection, len(units), model, runtime.settings.max_reply_bytes, binary=binary)

    inspection = Inspection(selection, units, names)
    # Many short calls, so that other requests get the model thread in between.
    depth = max(selection.layers) + 1
    traces = model.network.trace(tokens.segment(), depth)
    for layer in range(depth):
        trace = await runtime.call(traces.__next__, len(tokens))
        if "rollout" in selection.parts or layer in selection.layers:
            await runtime.call(partial(inspection.read, layer, trace), len(tokens))

    notices = []
    if encoded.truncated:
        message = f"Only {len(tokens):,} of the text's {encoded.length:,} tokens were read."
        notices.append(Notice("truncated", message))
    outline = AttentionOutline(
        tokens=[
            AttentionToken(
                id=tokens.ids[unit.rows.start] if len(unit.rows) == 1 else None,
                token=name,
                **token_positions.position_fields(unit),
            )
            for unit, name in zip(units, names, strict=True)
        ],
        pair_start=next((at for at, unit in enumerate(units) if unit.segment == 1), None),
        layers=list(selection.layers),
        heads=list(selection.heads),
        causal=model.network.geometry.causal,
        truncated=encoded.truncated,
        summary=inspection.summary if "summary" in selection.parts else None,
        **served.reply_fields(notices),
    )
    return Attention(outline, {part: array.numpy() for part, array in inspection.arrays.items()})


def _select(request: AttentionRequest, model: Transformer) -> Selection:
    def chosen(indices: list[int] | None, count: int, param: str) -> tuple[int, ...]:
        return tuple(dict.fromkeys(from_start(at, count, param) for at in indices or range(count)))

    geometry = model.network.geometry
    if not geometry.heads:
        raise unsupported("This architecture has no attention. Choose another model.")
    if request.level == "word" and (unmergeable := set(request.include) & set(TOKEN_PARTS)):
        raise InvalidError(
            f'`{min(unmergeable)}` belong to tokens, not to words. Use level "token".',
            param="level",
        )
    return Selection(
        tuple(dict.fromkeys(request.include)),
        chosen(request.layers, geometry.layers, "layers"),
        chosen(request.heads, geometry.heads, "heads"),
    )


def _tokenize(served: ServedModel, request: AttentionRequest) -> WindowedText:
    [tokens] = token_positions.encode(served, [(request.text, request.text_pair)], bos=request.bos)
    context = served.tokenizer.context
    if MAX_TOKENS < len(tokens) <= context and request.overflow == "error":
        raise InvalidError(
            f"text is {len(tokens):,} tokens long, and attention is given for {MAX_TOKENS:,} at "
            'most. Shorten it, or send overflow "truncate".',
            code="context_length_exceeded",
            param="text",
        )
    limit = context if request.overflow == "error" else min(context, MAX_TOKENS)
    return apply_overflow(
        tokens, limit, request.overflow, param="text", truncation=served.tokenizer.truncation
    )


def _check_size(
    selection: Selection, positions: int, model: Transformer, limit: int, *, binary: bool
) -> None:
    geometry = model.network.geometry
    head_width = getattr(model.config, "head_dim", None) or geometry.width // geometry.heads
    number_bytes = 4 if binary else token_positions.JSON_NUMBER_BYTES
    size = selection.size(positions, head_width)
    if size * number_bytes <= limit:
        return
    options = []
    if smaller := selection.within(limit // number_bytes, positions, head_width):
        heads = f', "heads": {list(smaller.heads)}' if smaller.heads != selection.heads else ""
        options.append(f'{{"layers": {list(smaller.layers)}{heads}}}')
    summary = replace(selection, parts=("summary",))
    if summary.size(positions, head_width) * number_bytes <= limit:
        options.append('{"include": ["summary"]}, to find a head worth looking at')
    if size * 4 <= limit:
        options.append("the header `Accept: application/octet-stream`")
    advice = (
        f"It would fit with {'; or with '.join(options)}." if options else "Send a shorter text."
    )
    raise TooLargeError(
        f"This reply would hold {size:,} numbers, up to {size * number_bytes:,} bytes, and "
        f"max_reply_bytes is {limit:,}. {advice}",
        code="max_reply_bytes",
        param="layers",
    )
