"""The distribution of the token, or the word, that follows a prompt."""

import asyncio
import math
from dataclasses import dataclass
from functools import partial

from headwater.engine.runtime import Runtime
from headwater.engine.threads import off_loop, work_of
from headwater.language_models.causal_runner import CausalRunner, attached
from headwater.schemas.next_token import (
    Continuation,
    LikelyToken,
    LikelyWord,
    NextTokenOutline,
    NextTokenRequest,
)
from headwater.schemas.text import read_inputs
from headwater.schemas.tokens import PlacedToken
from headwater_models.errors import InputError
from headwater_models.language.measures import Question
from headwater_models.language.prefixes import Prefix
from headwater_models.language.prompts import (
    Prompt,
    encode_candidates,
    spacing_notices,
    unknown_notices,
)
from headwater_models.language.sampling import Floats, Shaping, best_ids, entropy_bits
from headwater_models.language.suggestions import Spelling, WordSearch, WordTokens, is_letter

WORD_TOKENS = 4  # the room that a prompt must leave for `top_words`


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
    reader = await CausalRunner.open(runtime, await runtime.model(request.model, "generate"))
    characters = len(request.prompt) + work_of(texts)
    prompt, candidates = await off_loop(characters, _encode, reader, request)

    prefix = await reader.prefix(prompt.ids)
    shaping = Shaping(request.temperature, top_p=request.top_p)
    logprobs = shaping(prefix.logprobs)
    totals = await reader.continuations(prefix, candidates, shaping) if candidates else []
    words = await _words(reader, request, prefix, shaping) if request.top_words else None

    def outline() -> NextTokenOutline:
        ids, describe = best_ids(logprobs, request.top_k), reader.lexicon.describe
        notices = spacing_notices(request.prompt, "prompt")
        notices += unknown_notices(reader.tokenizer, [prompt.tokens.ids, *candidates])
        continuations = [
            Continuation(text=text, ids=spelt, prob=math.exp(total), logprob=finite(total))
            for text, spelt, total in zip(texts, candidates, totals, strict=True)
        ]
        return NextTokenOutline(
            **reader.served.reply_fields(notices),
            entropy_bits=entropy_bits(logprobs),
            top=[
                LikelyToken(*describe(id_), math.exp(logprob), logprob)
                for id_, logprob in zip(ids.tolist(), logprobs[ids].tolist(), strict=True)
            ],
            candidates=None if request.candidates is None else continuations,
            top_words=words,
            tokens=[
                PlacedToken(*describe(id_), *offsets)
                for id_, offsets in zip(prompt.tokens.ids, prompt.tokens.offsets, strict=True)
            ],
            truncated=prompt.truncated,
        )

    return Prediction(await off_loop(characters + 4 * request.top_k, outline), logprobs)


def finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _encode(reader: CausalRunner, request: NextTokenRequest) -> tuple[Prompt, list[list[int]]]:
    prompt = reader.prompt(request.prompt, bos=request.bos)
    texts = request.candidates
    candidates = encode_candidates(reader.tokenizer, texts, prompt) if texts else []
    # A candidate's last token is predicted but never read.
    after = max([WORD_TOKENS if request.top_words else 0, *(len(ids) - 1 for ids in candidates)])
    fitted = prompt.apply_overflow(
        reader.model.context, request.overflow, param="prompt", after=after
    )
    return fitted, candidates


async def _words(
    reader: CausalRunner, request: NextTokenRequest, prefix: Prefix, shaping: Shaping
) -> list[LikelyWord]:
    tokens = await attached(reader.served, WordTokens, partial(WordTokens, reader.lexicon))
    separator = reader.model.framing.separator
    fresh = not request.prompt or (separator and prefix.ids[-len(separator) :] == separator)
    search = await asyncio.to_thread(
        WordSearch,
        tokens,
        shaping(prefix.logprobs),
        request.top_words,
        needs_space=not fresh and is_letter(request.prompt[-1]),
        prefix=request.word_prefix,
        longest=reader.model.context - len(prefix.ids),
    )
    question = Question(last=True, shaping=shaping)
    while spellings := search.wanted():
        answers = await reader.read([prefix.then(one.ids, question) for one in spellings])
        await asyncio.to_thread(search.learn, spellings, [answer.last for answer in answers])
    return [_word(spelling) for spelling in search.best()]


def _word(spelling: Spelling) -> LikelyWord:
    return LikelyWord(
        word=spelling.word,
        text=spelling.text,
        ids=list(spelling.ids),
        prob=math.exp(spelling.logprob),
        logprob=spelling.logprob,
    )
