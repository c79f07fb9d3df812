"""The next-token, score, rank and fill-mask routes."""

import math

import orjson
from fastapi import Request, Response

from headwater.api.arrays import BINARY_CONTENT, binary_reply, numbers, wants_binary
from headwater.api.dependencies import RuntimeDep
from headwater.api.large_replies import large_json, large_reply
from headwater.api.pictures import PICTURES, PictureDep
from headwater.api.routing import resource
from headwater.errors import InvalidError
from headwater.language_models import fill_mask as mask_filling
from headwater.language_models import next_token as prediction
from headwater.language_models import plots
from headwater.language_models import rank as ranking
from headwater.language_models import score as scoring
from headwater.schemas.fill_mask import FillMaskReply, FillMaskRequest
from headwater.schemas.next_token import NextTokenReply, NextTokenRequest
from headwater.schemas.rank import RankReply, RankRequest
from headwater.schemas.score import ScoredText, ScoreReply, ScoreRequest

router = resource("Language models")


@router.post(
    "/v1/next-token",
    summary="Predict the next token",
    response_model=NextTokenReply,
    responses={200: {"content": PICTURES[200]["content"] | BINARY_CONTENT}},
)
async def next_token(
    request: NextTokenRequest, http: Request, runtime: RuntimeDep, picture: PictureDep
) -> Response:
    """The distribution of the token that follows a prompt, and its entropy.

    Also, on request, the probabilities of your own `candidates` and the likeliest whole words.
    `lens` adds what each layer would predict, and `ablate` switches attention heads off.
    For `Accept: application/octet-stream` the whole distribution comes as a safetensors file, and
    for an image type the likeliest tokens come as a bar chart, or with `lens` as a grid.
    """
    found = await prediction.next_token(runtime, request)
    outline = found.outline
    if picture:
        if not outline.top:
            raise InvalidError("A picture needs a top_k of 1 or more.", param="top_k")
        return await picture.draw(plots.prediction, request, outline)
    entries = len(outline.tokens) + sum(len(one.top) for one in (outline, *(outline.layers or ())))
    if wants_binary(http):
        described = orjson.Fragment(await large_json(outline, entries))
        return binary_reply(described, {"logprobs": found.logprobs})
    whole = numbers(found.logprobs) if request.full else None
    return await large_reply(outline.model_copy(update={"logprobs": whole}), entries)


@router.post("/v1/score", summary="Score texts", response_model=ScoreReply, responses=PICTURES)
async def score(request: ScoreRequest, runtime: RuntimeDep, picture: PictureDep) -> Response:
    """Each text's log-probability and perplexity; each token's and word's surprisal, entropy, rank.

    A text longer than the context is read in sliding windows. A masked model gives
    pseudo-log-likelihood. For an image type, the reply is a chart of the words' surprisal.
    """
    if picture is None:
        reply = await scoring.score(runtime, request)
        return await large_reply(
            reply, sum(1 + len(r.tokens) + len(r.words) for r in reply.results)
        )
    reply = await scoring.score(runtime, request.model_copy(update={"detail": "words"}))
    return await picture.draw(lambda: plots.surprisal([_word_bits(one) for one in reply.results]))


def _word_bits(text: ScoredText) -> tuple[list[str], list[float]]:
    bits = [math.nan if word.surprisal_bits is None else word.surprisal_bits for word in text.words]
    return [word.word for word in text.words], bits


@router.post("/v1/rank", summary="Rank candidates")
async def rank(request: RankRequest, runtime: RuntimeDep) -> RankReply:
    """Compare spellings, transcripts or translations by their probability after one context.

    With a prompt as the context and labels as the candidates, this is zero-shot classification.
    """
    return await ranking.rank(runtime, request)


@router.post("/v1/fill-mask", summary="Fill masks", response_model=FillMaskReply)
async def fill_mask(request: FillMaskRequest, runtime: RuntimeDep) -> Response:
    """The likeliest tokens for each mask in a text, and the probabilities of your own `targets`."""
    reply = await mask_filling.fill_mask(runtime, request)
    masks = sum(len(result.masks) for result in reply.results)
    return await large_reply(reply, masks * (1 + request.top_k + len(request.targets or [])))
