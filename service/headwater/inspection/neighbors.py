"""A word's nearest neighbours in a model's static table."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from headwater.engine.runtime import Runtime
from headwater.errors import InvalidError
from headwater.schemas.neighbors import Neighbor, Neighborhood, NeighborsReply, NeighborsRequest
from headwater.schemas.text import read_inputs
from headwater_models.inspection.neighbors import directions, nearest
from headwater_models.language.token_table import token_text
from headwater_models.notices import Notice
from headwater_models.transformer.model import Transformer

# A neighbour takes about this much memory while the reply is built, and far less on the wire.
_NEIGHBOR_BYTES = 1000
# A word's row of cosines costs about as much as a few tokens' forward pass.
_WORD_COST = 8
_MAX_PIECES = 64


@dataclass(frozen=True)
class _Search:
    model: Transformer
    top_k: int

    def __call__(self, words: Sequence[list[int]]) -> list[list[tuple[int, float]]]:
        tokenizer = self.model.tokenizer
        table = self.model.network.word_table()[: tokenizer.size]
        return nearest(table, words, self.top_k, tokenizer.special_ids)


async def neighbors(runtime: Runtime, request: NeighborsRequest) -> NeighborsReply:
    texts = [text for text, _ in read_inputs(request.inputs, runtime.settings)]
    size = len(texts) * request.top_k * _NEIGHBOR_BYTES
    runtime.settings.enforce("max_reply_bytes", size, param="top_k")
    served = await runtime.model(request.model, exact=True)
    tokenizer = served.transformer.tokenizer
    encoded = await asyncio.to_thread(tokenizer.encode_all, texts, special=False)
    words = [tokens.ids for tokens in encoded]
    # GPT-2's unknown token is its end token, which appears only when it is typed on purpose.
    unknown = {tokenizer.unknown_id} - {tokenizer.eos_id}
    for index, ids in enumerate(words):
        if not 0 < len(ids) <= _MAX_PIECES:
            raise InvalidError(
                f"inputs[{index}] has {len(ids):,} tokens. Send a word or a phrase of 1 to "
                f"{_MAX_PIECES}; /v1/embeddings is for longer text.",
                param="inputs",
            )
        if set(ids) <= unknown and texts[index].strip() != tokenizer.piece(ids[0]):
            raise InvalidError(
                f"inputs[{index}] is not in this model's vocabulary, so it has no neighbours. "
                "Remove it, or choose a model that knows its characters, such as `multilingual`.",
                code="unknown_token",
                param="inputs",
            )
    search = _Search(served.transformer, request.top_k)
    found = await runtime.map(search, words, cost=lambda _: _WORD_COST)

    notices = []
    if count := sum(len(ids) > 1 for ids in words):
        message = f"{count:,} of the inputs have several tokens, whose vectors were averaged."
        notices.append(Notice("several_tokens", message))
    if count := sum(not unknown.isdisjoint(ids) for ids in words):
        message = (
            f"{count:,} of the inputs hold characters that this model reads as its unknown token."
        )
        notices.append(Notice("unknown_token", message))

    def reply() -> NeighborsReply:
        results = [
            Neighborhood(
                text=text,
                ids=ids,
                neighbors=[
                    Neighbor(id=id_, token=token_text(tokenizer, id_), similarity=cosine)
                    for id_, cosine in near
                ],
            )
            for text, ids, near in zip(texts, words, found, strict=True)
        ]
        return NeighborsReply(results=results, **served.reply_fields(notices))

    return await asyncio.to_thread(reply)


async def neighborhood_vectors(runtime: Runtime, reply: NeighborsReply) -> NDArray[np.float32]:
    """Each word's direction, followed by those of its neighbours."""
    words = [
        ids
        for result in reply.results
        for ids in (result.ids, *([neighbor.id] for neighbor in result.neighbors))
    ]
    served = await runtime.model(f"{reply.model}@{reply.version}", exact=True)
    table = served.transformer.network.word_table()
    runtime.settings.enforce("max_reply_bytes", len(words) * table[0].nbytes, param="top_k")
    return (await asyncio.to_thread(directions, table, words)).numpy()
