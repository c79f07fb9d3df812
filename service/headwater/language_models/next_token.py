"""The distribution of the token, or the word, that follows a prompt."""

import asyncio
import math
from dataclasses import dataclass, replace
from functools import partial

import torch

from headwater.engine.runtime import Runtime
from headwater.engine.threads import off_loop, work_of
from headwater.language_models import inside
from headwater.language_models.causal_runner import CausalRunner, cached_on_model
from headwater.schemas.next_token import (
    Continuation,
    Head,
    LayerPrediction,
    LikelyToken,
    LikelyWord,
    NextTokenOutline,
    NextTokenRequest,
)
from headwater.schemas.text import read_inputs
from headwater.schemas.tokens import PlacedToken
from headwater_models.errors import InputError
from headwater_models.language.logprobs import LogprobParams
from headwater_models.language.prefix_cache import Prefix
from headwater_models.language.prompts import (
    Prompt,
    encode_candidates,
    spacing_notices,
)
from headwater_models.language.sampling import Floats, LogitsWarper, best_ids, entropy_bits
from headwater_models.language.token_table import TokenTable
from headwater_models.language.unknown_tokens import unknown_notices
from headwater_models.language.word_search import WordSearch, WordTokens, is_letter

WORD_TOKENS = 4  # context tokens reserved for the `top_words` search
_TOKEN_BYTES = 160  # one of `top`, as JSON


@dataclass(frozen=True)
class Prediction:
    outline: NextTokenOutline
    logprobs: Floats
    """(vocabulary,); -inf for an impossible token."""


async def next_token(runtime: Runtime, request: NextTokenRequest) -> Prediction:
    texts = request.candidates or []
    read_inputs(request.prompt, runtime.settings, param="prompt")
    read_inputs(texts, runtime.settings, param="candidates")
    if request.word_prefix and not request.top_words:
        raise InputError("word_prefix only narrows top_words. Set both.", param="word_prefix")
    runner = await CausalRunner.open(runtime, await runtime.model(request.model, "generate"))
    runner.check_ids(request.append_ids, "append_ids")
    heads: list[Head] = []
    if request.ablate:
        runner, heads = inside.ablated(runner, request.ablate)
    network = inside.network_of(runner, "lens") if request.lens else None
    depth = network.geometry.layers if network else 0
    listed = min(request.top_k, runner.model.vocabulary_size)
    runtime.settings.enforce("max_reply_bytes", depth * listed * _TOKEN_BYTES, param="top_k")
    characters = len(request.prompt) + work_of(texts)
    prompt, candidates = await off_loop(characters, _encode, runner, request)

    prefix = await runner.prefix(prompt.ids)
    warper = LogitsWarper(request.temperature, top_p=request.top_p)
    logprobs = warper(prefix.logprobs)
    totals = await runner.continuations(prefix, candidates, warper) if candidates else []
    words = await _words(runner, request, prefix, warper) if request.top_words else None
    lens = await inside.lens_logits(runtime, network, prefix) if network else None
    table, end = runner.token_table, len(request.prompt)

    def layer(index: int, logits: Floats) -> LayerPrediction:
        warped = warper(torch.from_numpy(logits).log_softmax(0).numpy())
        top = _top(table, warped, logits, listed)
        return LayerPrediction(layer=index, entropy_bits=entropy_bits(warped), top=top)

    def outline() -> NextTokenOutline:
        notices = spacing_notices(request.prompt, "prompt")
        notices += unknown_notices(runner.tokenizer, [prompt.tokens.ids, *candidates])
        continuations = [
            Continuation(text=text, ids=candidate_ids, prob=math.exp(total), logprob=finite(total))
            for text, candidate_ids, total in zip(texts, candidates, totals, strict=True)
        ]
        return NextTokenOutline(
            **runner.served.reply_fields(notices),
            entropy_bits=entropy_bits(logprobs),
            top=_top(table, logprobs, prefix.logprobs + prefix.shift, listed),
            candidates=None if request.candidates is None else continuations,
            top_words=words,
            layers=None if lens is None else [layer(*one) for one in enumerate(lens)],
            ablated=heads,
            tokens=[
                PlacedToken(*table.describe(id_), *offsets)
                for id_, offsets in zip(prompt.tokens.ids, prompt.tokens.offsets, strict=True)
            ]
            + [PlacedToken(*table.describe(id_), end, end) for id_ in prompt.appended],
            truncated=prompt.truncated,
        )

    work = characters + 4 * request.top_k + 4 * len(request.append_ids) + 4000 * depth
    return Prediction(await off_loop(work, outline), logprobs)


def _top(table: TokenTable, logprobs: Floats, logits: Floats, count: int) -> list[LikelyToken]:
    ids = best_ids(logprobs, count)
    rows = zip(ids.tolist(), logprobs[ids].tolist(), logits[ids].tolist(), strict=True)
    return [
        LikelyToken(*table.describe(id_), math.exp(logprob), logprob, logit)
        for id_, logprob, logit in rows
    ]


def finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _encode(runner: CausalRunner, request: NextTokenRequest) -> tuple[Prompt, list[list[int]]]:
    prompt = runner.prompt(request.prompt, bos=request.bos)
    prompt = replace(prompt, appended=tuple(request.append_ids))
    texts = request.candidates
    candidates = encode_candidates(runner.tokenizer, texts, prompt, request.bos) if texts else []
    # A candidate's last token is predicted but is never an input.
    after = max([WORD_TOKENS if request.top_words else 0, *(len(ids) - 1 for ids in candidates)])
    limit = runner.model.context
    return prompt.apply_overflow(limit, request.overflow, param="prompt", after=after), candidates


async def _words(
    runner: CausalRunner, request: NextTokenRequest, prefix: Prefix, warper: LogitsWarper
) -> list[LikelyWord]:
    tokens = await cached_on_model(
        runner.served, WordTokens, partial(WordTokens, runner.token_table)
    )
    separator = runner.model.special_tokens.separator
    appended = b"".join(runner.token_table.pieces[id_] for id_ in request.append_ids[-4:])
    text = request.prompt + appended.decode(errors="ignore")
    fresh = not text or (separator and prefix.ids[-len(separator) :] == separator)
    search = await asyncio.to_thread(
        WordSearch,
        tokens,
        warper(prefix.logprobs),
        request.top_words,
        needs_space=not fresh and is_letter(text[-1]),
        prefix=request.word_prefix,
        longest=runner.model.context - len(prefix.ids),
    )
    params = LogprobParams(last=True, warper=warper)
    while hypotheses := search.next_batch():
        results = await runner.run([prefix.continue_with(one.ids, params) for one in hypotheses])
        await asyncio.to_thread(search.update, hypotheses, [scores.last for scores in results])
    return [LikelyWord.model_validate(hypothesis) for hypothesis in search.best()]
