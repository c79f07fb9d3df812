"""Score texts with a causal model, or by pseudo-log-likelihood with a masked one."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import TypeVar

from headwater.engine.loaded import ServedModel
from headwater.engine.runtime import Runtime
from headwater.engine.threads import off_loop, work_of
from headwater.errors import InvalidError, TooLargeError
from headwater.language_models.causal_runner import CHUNK_TOKENS, CausalRunner, token_table_of
from headwater.language_models.score_results import score_notices, scored_text
from headwater.schemas.score import ScoreOptions, ScoreReply, ScoreRequest, Spans
from headwater.schemas.text import read_inputs
from headwater.settings import Settings
from headwater.version import __version__
from headwater_models.batching import chunk_by_cost
from headwater_models.language.logprobs import LogprobParams, TokenScores
from headwater_models.language.masked import MaskedRunner
from headwater_models.language.prefix_cache import SHORT_CONTEXT
from headwater_models.language.prompts import spacing_notices
from headwater_models.language.scoring import (
    ScoringInput,
    Template,
    causal_windows,
    masked_inputs,
    prepare,
)
from headwater_models.language.unknown_tokens import unknown_notices

Pass = TypeVar("Pass")

TOKEN_BYTES, WORD_BYTES = 190, 180  # as JSON


@dataclass(frozen=True)
class Scorer:
    """A model and its validated scoring options, with the defaults filled in."""

    runtime: Runtime
    served: ServedModel
    options: ScoreOptions
    size: int
    stride: int
    runner: CausalRunner | None
    """None for a masked model."""

    @classmethod
    async def open(cls, runtime: Runtime, served: ServedModel, options: ScoreOptions) -> "Scorer":
        causal = served.version.kind == "causal_lm"
        if options.masking != "token" and causal:
            raise InvalidError("masking needs a masked model. Leave it out.", param="masking")
        if options.space_correction and not causal:
            message = "space_correction needs a left-to-right model. Leave it out."
            raise InvalidError(message, param="space_correction")
        context = served.tokenizer.context
        size = options.window or context
        stride = options.stride or size // 2
        for name, value, limit in (("window", size, context), ("stride", stride, size)):
            if value > limit:
                bound = "this model's context" if name == "window" else "the window"
                message = f"{name} is {value:,}, and {bound} is {limit:,} tokens. Lower it."
                raise InvalidError(message, param=name)
        given = options.model_dump(include={*ScoreOptions.model_fields})
        used = ScoreOptions.model_validate(given | {"window": size, "stride": stride})
        runner = await CausalRunner.open(runtime, served) if causal else None
        return cls(runtime, served, used, size, stride, runner)

    def encode(
        self, texts: Sequence[str], contexts: Sequence[str], param: str = "inputs"
    ) -> list[ScoringInput]:
        tokenizer, options = self.served.tokenizer, self.options
        special = self.runner.model.special_tokens if self.runner else None
        added = 0 if self.runner else len(Template.of(tokenizer))
        whole = prepare(tokenizer, texts, contexts, special, bos=options.bos)
        names = [f"{param}[{index}]" for index in range(len(texts))] if texts[1:] else [param]
        return [
            scored.apply_overflow(self.size, options.overflow, added=added, param=name)
            for scored, name in zip(whole, names, strict=True)
        ]

    def options_used(self, inputs: Sequence[ScoringInput]) -> ScoreOptions:
        """Options that give these scores again: `bos` stays null only if that mattered."""
        if self.options.bos is False or any(
            one.own_start or one.context.own_start for one in inputs
        ):
            return self.options
        return self.options.model_copy(update={"bos": True})

    async def run(
        self, inputs: Sequence[ScoringInput], texts: Sequence[str], *, rank_and_entropy: bool
    ) -> list[TokenScores]:
        """For each input, one entry for each token and one for the position after the last."""
        runner, size, stride = self.runner, self.size, self.stride
        params = LogprobParams(rank_and_entropy=rank_and_entropy)
        if runner is None:
            return await self._masked(inputs, texts, params)
        if self.options.space_correction:
            params = replace(params, mass_on=runner.token_table.space_mask)
        shared = None
        context = inputs[0].context
        alike = len(inputs) > 1 and all(one.context is context for one in inputs)
        if alike and SHORT_CONTEXT < len(context) < size:
            shared = (await runner.prefix(context.ids[:-1])).past
        passes = (
            causal_windows(one.context.ids, one.tokens.ids, size, stride, params, shared)
            for one in inputs
        )
        return await _gather(inputs, passes, runner.run, attrgetter("cost"))

    async def _masked(
        self, inputs: Sequence[ScoringInput], texts: Sequence[str], params: LogprobParams
    ) -> list[TokenScores]:
        tokenizer = self.served.tokenizer
        template, runner = Template.of(tokenizer), MaskedRunner(self.served.transformer.network)
        words: Sequence[Sequence[int | None] | None] = [None] * len(texts)
        if self.options.masking == "within_word":
            characters = work_of(texts)
            words = await off_loop(characters, lambda: [tokenizer.word_ids(t) for t in texts])
        passes = (
            masked_inputs(scored, self.size, self.stride, params, template, word_ids)
            for scored, word_ids in zip(inputs, words, strict=True)
        )
        run = partial(self.runtime.map, runner, encoder=self.served.transformer)
        return await _gather(inputs, passes, run, len)


async def score(runtime: Runtime, request: ScoreRequest) -> ScoreReply:
    texts, contexts = _texts_and_contexts(request, runtime.settings)
    served = await runtime.model(request.model, "score")
    scorer, table = await Scorer.open(runtime, served, request), await token_table_of(served)
    characters = work_of((*texts, *set(contexts)))
    inputs = await off_loop(characters, scorer.encode, texts, contexts)
    await off_loop(characters, _check_reply_size, request, texts, inputs, runtime.settings)
    scores = await scorer.run(inputs, texts, rank_and_entropy=request.detail != "totals")

    def reply() -> ScoreReply:
        spans: Sequence[Spans | None] = request.spans or [None] * len(texts)
        results = [
            scored_text(*parts, table, request)
            for parts in zip(texts, inputs, scores, spans, strict=True)
        ]
        notices = spacing_notices(next((c for c in contexts if c.endswith(" ")), ""), "context")
        notices += unknown_notices(served.tokenizer, [one.tokens.ids for one in inputs])
        return ScoreReply(
            **served.reply_fields(notices + score_notices(results)),
            method="causal" if scorer.runner else "pseudo_log_likelihood",
            options=scorer.options_used(inputs),
            headwater_version=__version__,
            results=results,
        )

    return await off_loop(characters, reply)


async def _gather(
    inputs: Sequence[ScoringInput],
    passes: Iterable[Iterable[tuple[int, Pass]]],
    run: Callable[[list[Pass]], Awaitable[list[TokenScores]]],
    cost: Callable[[Pass], int],
) -> list[TokenScores]:
    wholes = [TokenScores.empty(len(scored.tokens) + 1) for scored in inputs]
    placed = (
        (whole, first, one) for whole, own in zip(wholes, passes, strict=True) for first, one in own
    )
    chunks = chunk_by_cost(placed, lambda item: cost(item[2]), CHUNK_TOKENS)
    tokens = sum(len(scored.context) + len(scored.tokens) for scored in inputs)
    # Building windows takes far less time a token than tokenizing takes a character.
    while chunk := await off_loop(tokens // 10, lambda: next(chunks, None)):
        parts = await run([one for _, _, one in chunk])
        for (whole, first, _), part in zip(chunk, parts, strict=True):
            whole.put(first, part)
    return wholes


def _texts_and_contexts(request: ScoreRequest, settings: Settings) -> tuple[list[str], list[str]]:
    pairs = read_inputs(request.inputs, settings)
    if any(pair is not None for _, pair in pairs):
        message = "Pairs cannot be scored. Send the first texts as `context`, and score the second."
        raise InvalidError(message, param="inputs")
    texts = [text for text, _ in pairs]
    read_inputs(request.context or "", settings, param="context")
    for name, given in (("context", request.context), ("spans", request.spans)):
        if isinstance(given, list) and len(given) != len(texts):
            message = f"{name} has {len(given):,} entries for {len(texts):,} inputs. Give one each."
            raise InvalidError(message, param=name)
    for index, spans in enumerate(request.spans or []):
        bounds = [bound for span in spans for bound in span] + [len(texts[index])]
        if bounds != sorted(bounds):
            raise InvalidError(
                f"spans[{index}] must be in order, without overlap, and within that input's "
                f"{len(texts[index]):,} characters.",
                param="spans",
            )
    context = request.context
    return texts, context if isinstance(context, list) else [context or ""] * len(texts)


def _check_reply_size(
    request: ScoreRequest, texts: list[str], inputs: list[ScoringInput], settings: Settings
) -> None:
    tokens = sum(len(scored.tokens) for scored in inputs)
    words = sum(map(len, request.spans or (text.split() for text in texts)))
    sizes = {"totals": 0, "words": WORD_BYTES * words}
    sizes["tokens"] = sizes["words"] + TOKEN_BYTES * tokens
    if sizes[request.detail] > settings.max_reply_bytes:
        smaller = "words" if sizes["words"] <= settings.max_reply_bytes else "totals"
        raise TooLargeError(
            f"The reply would be about {sizes[request.detail]:,} bytes, and max_reply_bytes is "
            f'{settings.max_reply_bytes:,}. Set detail to "{smaller}", or send less text.',
            code="max_reply_bytes",
            param="detail",
        )
