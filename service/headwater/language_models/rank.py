"""Ranks candidate continuations of one context, which is run only once."""

import math
from dataclasses import dataclass

import numpy as np

from headwater.engine.runtime import Runtime
from headwater.engine.threads import off_loop, work_of
from headwater.errors import InvalidError
from headwater.language_models.causal_runner import CausalRunner
from headwater.language_models.next_token import finite
from headwater.language_models.score import Scorer
from headwater.language_models.score_results import total_logprob
from headwater.schemas.rank import RankedCandidate, RankReply, RankRequest
from headwater.schemas.score import ScoreOptions
from headwater.schemas.text import read_inputs
from headwater_models.language.causal_inputs import CausalInput
from headwater_models.language.logprobs import LogprobParams
from headwater_models.language.prompts import (
    Prompt,
    add_special_tokens,
    encode_candidates,
    spacing_notices,
)
from headwater_models.language.sampling import BITS_PER_NAT, LogitsWarper
from headwater_models.language.scoring import ScoringInput, Template
from headwater_models.language.unknown_tokens import spelling_bits, unknown_id, unknown_notices
from headwater_models.notices import Notice
from headwater_models.transformer.tokenizer import Tokenizer


@dataclass(frozen=True)
class _Totals:
    logprobs: list[float]
    ids: list[list[int]]
    """The tokens that were scored."""
    truncated: bool


async def rank(runtime: Runtime, request: RankRequest) -> RankReply:
    context = request.context or ""
    read_inputs(context, runtime.settings, param="context")
    read_inputs(request.candidates, runtime.settings, param="candidates")
    served = await runtime.model(request.model, "score")
    scorer = await Scorer.open(runtime, served, ScoreOptions(masking=request.masking))
    characters = len(context) + work_of(request.candidates)
    if scorer.runner:
        totals = await _causal(scorer.runner, request, characters)
    else:
        totals = await _masked(scorer, request, characters)

    notices = spacing_notices(context, "context") + unknown_notices(served.tokenizer, totals.ids)
    if scorer.runner and not context and request.bos is False:
        message = "With no context and bos false, each candidate's first token is unscored."
        notices.append(Notice("first_token_unscored", message))
    if max(totals.logprobs) == -math.inf:
        message = "This model gives no probability to any candidate, so all get equal shares."
        notices.append(Notice("zero_probability", message))
    results = await off_loop(characters, _ranked, request, totals, served.tokenizer)
    return RankReply(**served.reply_fields(notices), results=results, truncated=totals.truncated)


def _ranked(request: RankRequest, totals: _Totals, tokenizer: Tokenizer) -> list[RankedCandidate]:
    scores = np.array(totals.logprobs)
    # The unknown token's probability is that of all unknown words together, so without this cost
    # nonsense could outrank a real word.
    for index, (text, ids) in enumerate(zip(request.candidates, totals.ids, strict=True)):
        if unknown_id(tokenizer) in ids:
            tokens = tokenizer.encode(text, special=False)
            scores[index] -= spelling_bits(tokenizer, text, tokens).sum() / BITS_PER_NAT
    if request.normalize != "none":
        units = totals.ids if request.normalize == "token" else request.candidates
        scores /= [len(one) for one in units]
    weights = np.exp(scores - scores.max()) if scores.max() > -math.inf else np.ones(len(scores))
    shares = (weights / weights.sum()).tolist()
    ranks = (np.searchsorted(np.sort(-scores), -scores) + 1).tolist()
    return [
        RankedCandidate(
            text=text, logprob=finite(logprob), share=share, rank=place, token_count=len(ids)
        )
        for text, logprob, share, place, ids in zip(
            request.candidates, totals.logprobs, shares, ranks, totals.ids, strict=True
        )
    ]


async def _causal(runner: CausalRunner, request: RankRequest, characters: int) -> _Totals:
    prompt, candidates = await off_loop(characters, _encode, runner, request)
    if len(prompt):
        prefix = await runner.prefix(prompt.ids)
        logprobs = await runner.continuations(prefix, candidates, LogitsWarper())
        return _Totals(logprobs, candidates, prompt.truncated)
    if any(len(ids) == 1 for ids in candidates):
        raise InvalidError(
            "With no context and bos false, a candidate of one token has nothing to score. "
            "Give a context, or set bos to true.",
            code="nothing_to_score",
            param="bos",
        )
    inputs = [CausalInput(ids[:-1], LogprobParams(ids[1:])) for ids in candidates]
    logprobs = [float(scores.logprob.sum(dtype=np.float64)) for scores in await runner.run(inputs)]
    return _Totals(logprobs, [ids[1:] for ids in candidates], truncated=False)


def _encode(runner: CausalRunner, request: RankRequest) -> tuple[Prompt, list[list[int]]]:
    tokenizer, special = runner.tokenizer, runner.model.special_tokens
    prompt = add_special_tokens(
        tokenizer.encode(request.context or "", special=False), special, bos=request.bos
    )
    candidates = encode_candidates(tokenizer, request.candidates, prompt, request.bos)
    if request.eos:
        if not special.ends:
            raise InvalidError("This model has no end token. Leave eos out.", param="eos")
        end = tokenizer.eos_id
        if end is None or end >= runner.model.vocabulary_size:
            end = min(special.ends)
        candidates = [[*ids, end] for ids in candidates]
    limit, after = runner.model.context, max(map(len, candidates))
    return prompt.apply_overflow(limit, request.overflow, param="context", after=after), candidates


async def _masked(scorer: Scorer, request: RankRequest, characters: int) -> _Totals:
    if request.eos:
        raise InvalidError("eos needs a left-to-right model. Leave it out.", param="eos")
    texts = request.candidates
    contexts = [request.context or ""] * len(texts)
    whole = await off_loop(characters, scorer.encode, texts, contexts, "candidates")
    if not all(scored.tokens.ids for scored in whole):
        message = "A candidate has no tokens for this model. Remove it."
        raise InvalidError(message, code="empty_text", param="candidates")
    # Truncate the context once, so that every candidate follows the same text.
    after = len(Template.of(scorer.served.tokenizer)) + max(len(one.tokens) for one in whole)
    context = whole[0].context.apply_overflow(
        scorer.size, request.overflow, param="context", after=after
    )
    inputs = [ScoringInput(context, one.tokens) for one in whole]
    scores = await scorer.run(inputs, texts, rank_and_entropy=False)
    logprobs = [total_logprob(one)[0] for one in scores]
    return _Totals(logprobs, [one.tokens.ids for one in inputs], context.truncated)
