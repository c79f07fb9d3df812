"""A vector for each token or word, from any layer or from a static table."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from headwater.engine.loaded import ServedModel
from headwater.engine.runtime import Runtime
from headwater.inspection import token_positions
from headwater.schemas.indices import from_start
from headwater.schemas.text import Pair, read_inputs
from headwater.schemas.token_embeddings import TokenEmbeddingsRequest
from headwater_models.batching import batches
from headwater_models.inspection.states import Cover, StateReader, cover
from headwater_models.transformer.tokens import Tokens

_ONE_CALL_TOKENS = 256


@dataclass(frozen=True)
class TokenEmbeddings:
    outline: dict[str, Any]
    """A `TokenEmbeddingsReply` whose units lack their vectors."""
    vectors: NDArray[np.float32]
    """(units, width): those of every input, in order."""

    @property
    def units(self) -> list[dict[str, Any]]:
        return [unit for result in self.outline["results"] for unit in result["units"]]


async def token_embeddings(
    runtime: Runtime, request: TokenEmbeddingsRequest, *, binary: bool = False
) -> TokenEmbeddings:
    texts = read_inputs(request.inputs, runtime.settings)
    served = await runtime.model(request.model, exact=True)
    network = served.transformer.network
    layer = request.layer
    if isinstance(layer, int):
        layer = from_start(layer, network.geometry.layers + 1, "layer")
    covers = await asyncio.to_thread(_cover, served, texts, request)
    numbers = sum(len(text.tokens) for text in covers) * network.geometry.width
    size = numbers * (4 if binary else token_positions.JSON_NUMBER_BYTES)
    runtime.settings.enforce("max_reply_bytes", size, param="inputs")

    windows = [window for text in covers for window in text.windows]
    states = iter(await _read_states(runtime, StateReader(network, layer), windows))

    def gather() -> TokenEmbeddings:
        results, vectors = [], []
        for text, covered in zip(texts, covers, strict=True):
            rows = covered.stitch(list(islice(states, len(covered.windows)))).numpy()
            units, names = token_positions.describe_units(
                served, covered.tokens, text, request.level
            )
            starts = [unit.rows.start for unit in units]
            sizes = np.array([[len(unit.rows)] for unit in units], np.float32)
            shown = [request.special_tokens or unit.segment is not None for unit in units]
            vectors.append((np.add.reduceat(rows, starts) / sizes)[shown])
            described = [
                {"text": name, **token_positions.position_fields(unit)}
                for unit, name, show in zip(units, names, shown, strict=True)
                if show
            ]
            windowed = len(covered.windows) > 1
            results.append(
                {"units": described, "truncated": covered.truncated, "windowed": windowed}
            )
        outline = {**served.reply_fields(), "layer": layer, "results": results}
        return TokenEmbeddings(outline, np.concatenate(vectors))

    return await asyncio.to_thread(gather)


async def _read_states(
    runtime: Runtime, reader: StateReader, windows: list[Tokens]
) -> list[Tensor]:
    """Long inputs run one layer per call, so that other requests get the model thread between."""
    lengths = [len(window) for window in windows]
    if isinstance(reader.layer, str) or sum(lengths) <= _ONE_CALL_TOKENS:
        return await runtime.map(reader, windows)
    states: dict[int, Tensor] = {}
    for batch in batches(lengths, runtime.plan.batch_tokens):
        steps = reader.network.hidden_by_layer(
            [windows[at].segment() for at in batch], reader.layer
        )
        found = None
        while found is None:
            found = await runtime.call(steps.__next__, sum(lengths[at] for at in batch))
        states.update(zip(batch, found, strict=True))
    return [states[at] for at in range(len(windows))]


def _cover(
    served: ServedModel, texts: Sequence[Pair], request: TokenEmbeddingsRequest
) -> list[Cover]:
    return [
        cover(
            tokens,
            served.tokenizer.context,
            request.overflow,
            causal=served.transformer.network.geometry.causal,
            param=f"inputs[{index}]" if len(texts) > 1 else "inputs",
        )
        for index, tokens in enumerate(token_positions.encode(served, texts, bos=request.bos))
    ]
