"""Score texts with a causal model, or by pseudo-log-likelihood with a masked one."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import TypeVar

from headwater.engine.loaded import ServedModel
from headwater.engine.runtime import Runtime
from headwater.engine.threads import off_loop, work_of
from headwater.errors import InvalidError, TooLargeError
from headwater.language_models.causal_runner import CausalRunner, lexicon_of, lots
from headwater.language_models.score_results import score_notices, scored_text
from headwater.schemas.score import ScoreOptions, ScoreReply, ScoreRequest, Spans
from headwater.schemas.text import read_inputs
from headwater.settings import Settings
from headwater.version import __version__
from headwater_models.language.masked import ClozeReader
from headwater_models.language.measures import Measures, Question
from headwater_models.language.prefixes import SHORT_CONTEXT
from headwater_models.language.prompts import spacing_notices, unknown_notices
from headwater_models.language.scoring import Passage, Template, clozes, prepare, readings

Pass = TypeVar("Pass")

TOKEN_BYTES, WORD_BYTES = 190, 180  # as JSON


@dataclass(frozen=True)
class Scorer:
    """A model, and the options with which it scores: all checked, and their defaults filled in."""

    runtime: Runtime
    served: ServedModel
    options: ScoreOptions
    size: int
    stride: int
    reader: CausalRunner | None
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
        given = ScoreOptions.model_validate(
            options.model_dump(include={*ScoreOptions.model_fields})
        )
        used = given.model_copy(update={"window": size, "stride": stride})
        reader = await CausalRunner.open(runtime, served) if causal else None
        return cls(runtime, served, used, size, stride, reader)

    def passages(
        self, texts: Sequence[str], contexts: Sequence[str], param: str = "inputs"
    ) -> list[Passage]:
        tokenizer, options = self.served.tokenizer, self.options
        framing = self.reader.model.framing if self.reader else None
        added = 0 if self.reader else len(Template.of(tokenizer))
        whole = prepare(tokenizer, texts, contexts, framing, bos=options.bos)
        return [
            passage.apply_overflow(self.size, options.overflow, added=added, param=name)
            for index, passage in enumerate(whole)
            for name in [f"{param}[{index}]" if len(texts) > 1 else param]
        ]

    async def measure(
        self, passages: Sequence[Passage], texts: Sequence[str], *, spread: bool
    ) -> list[Measures]:
        """For each passage, one entry for each token and one for what follows the last."""
        if self.reader is None:
            return await self._masked(passages, texts, Question(spread=spread))
        reader, size, stride = self.reader, self.size, self.stride
        among = reader.lexicon.space_mask if self.options.space_correction else None
        question = Question(spread=spread, among=among)
        shared = None
        context = passages[0].context
        alike = len(passages) > 1 and all(one.context is context for one in passages)
        if alike and SHORT_CONTEXT < len(context) < size:
            shared = (await reader.prefix(context.ids[:-1])).past
        passes = (readings(one, size, stride, question, shared) for one in passages)
        return await _gather(passages, passes, reader.read, attrgetter("cost"))

    async def _masked(
        self, passages: Sequence[Passage], texts: Sequence[str], question: Question
    ) -> list[Measures]:
        tokenizer = self.served.tokenizer
        template, read = Template.of(tokenizer), ClozeReader(self.served.transformer.network)
        words: Sequence[Sequence[int | None] | None] = [None] * len(texts)
        if self.options.masking == "within_word":
            characters = work_of(texts)
            words = await off_loop(characters, lambda: [tokenizer.word_ids(t) for t in texts])
        passes = (
            clozes(passage, self.size, self.stride, question, template, word_ids)
            for passage, word_ids in zip(passages, words, strict=True)
        )
        return await _gather(passages, passes, lambda lot: self.runtime.map(read, lot), len)


async def score(runtime: Runtime, request: ScoreRequest) -> ScoreReply:
    texts, contexts = _read(request, runtime.settings)
    served = await runtime.model(request.model, "score")
    scorer, lexicon = await Scorer.open(runtime, served, request), await lexicon_of(served)
    characters = work_of((*texts, *set(contexts)))
    passages = await off_loop(characters, scorer.passages, texts, contexts)
    await off_loop(characters, _check_reply_size, request, texts, passages, runtime.settings)
    measures = await scorer.measure(passages, texts, spread=request.detail != "totals")

    def reply() -> ScoreReply:
        spans: Sequence[Spans | None] = request.spans or [None] * len(texts)
        results = [
            scored_text(*parts, lexicon, request)
            for parts in zip(texts, passages, measures, spans, strict=True)
        ]
        notices = spacing_notices(next((c for c in contexts if c.endswith(" ")), ""), "context")
        notices += unknown_notices(served.tokenizer, [one.tokens.ids for one in passages])
        return ScoreReply(
            **served.reply_fields(notices + score_notices(results)),
            method="causal" if scorer.reader else "pseudo_log_likelihood",
            options=scorer.options,
            headwater_version=__version__,
            results=results,
        )

    return await off_loop(characters, reply)


async def _gather(
    passages: Sequence[Passage],
    passes: Iterable[Iterable[tuple[int, Pass]]],
    run: Callable[[list[Pass]], Awaitable[list[Measures]]],
    cost: Callable[[Pass], int],
) -> list[Measures]:
    wholes = [Measures.blank(len(passage.tokens) + 1) for passage in passages]
    placed = (
        (whole, first, one) for whole, own in zip(wholes, passes, strict=True) for first, one in own
    )
    for lot in lots(placed, lambda item: cost(item[2])):
        parts = await run([one for _, _, one in lot])
        for (whole, first, _), part in zip(lot, parts, strict=True):
            whole.put(first, part)
    return wholes


def _read(request: ScoreRequest, settings: Settings) -> tuple[list[str], list[str]]:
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
    request: ScoreRequest, texts: list[str], passages: list[Passage], settings: Settings
) -> None:
    tokens = sum(len(passage.tokens) for passage in passages)
    words = sum(map(len, request.spans or (text.split() for text in texts)))
    sizes = {"totals": 0, "words": WORD_BYTES * words}
    sizes["tokens"] = sizes["words"] + TOKEN_BYTES * tokens
    if sizes[request.detail] > settings.max_reply_bytes:
        fitting = "words" if sizes["words"] <= settings.max_reply_bytes else "totals"
        raise TooLargeError(
            f"The reply would be about {sizes[request.detail]:,} bytes, and max_reply_bytes is "
            f'{settings.max_reply_bytes:,}. Set detail to "{fitting}", or send less text.',
            code="max_reply_bytes",
            param="detail",
        )
