"""A language model as the routes see it: read tokens on the model thread, in slices."""

import asyncio
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from typing import Any, Generic, TypeVar

import numpy as np

from headwater.engine.loaded import ServedModel
from headwater.engine.runtime import Runtime
from headwater.language_models.kv_cache_budget import KVCacheBudget
from headwater_models.errors import InputError
from headwater_models.language.causal import CausalModel
from headwater_models.language.decoder import Decoder
from headwater_models.language.generation import Generation, Step, advance
from headwater_models.language.lexicon import Lexicon
from headwater_models.language.measures import Measures, Question
from headwater_models.language.prefixes import SHORT_CONTEXT, Prefix, PrefixCache, Rewindable
from headwater_models.language.prompts import Prompt, frame
from headwater_models.language.queries import Query, read
from headwater_models.language.sampling import Shaping

Item = TypeVar("Item")
Result = TypeVar("Result")

# Work is planned this many tokens ahead, so that a long text's windows never all exist at once.
LOT_TOKENS = 32_768
# Each long reading holds a window's keys and values: 75 MB for GPT-2.
LONG_READINGS = 3


async def attached(served: ServedModel, key: Hashable, build: Callable[[], Result]) -> Result:
    """Something derived from a model: built once, and kept for as long as the model is cached."""
    attachments = served.loaded.attachments
    if key not in attachments:
        async with attachments.setdefault((key, "lock"), asyncio.Lock()):
            if key not in attachments:
                attachments[key] = await asyncio.to_thread(build)
    built: Result = attachments[key]
    return built


async def lexicon_of(served: ServedModel) -> Lexicon:
    loaded, tokenizer = served.loaded, served.tokenizer
    if loaded.custom is not None:
        size = loaded.custom.vocabulary_size
    elif served.version.kind in ("causal_lm", "masked_lm"):
        size = served.transformer.network.geometry.vocabulary
    else:
        size = tokenizer.size
    return await attached(served, Lexicon, partial(Lexicon, tokenizer, size))


def lots(items: Iterable[Item], cost: Callable[[Item], int]) -> Iterator[list[Item]]:
    lot: list[Item] = []
    total = 0
    for item in items:
        lot.append(item)
        total += cost(item)
        if total >= LOT_TOKENS:
            yield lot
            lot, total = [], 0
    if lot:
        yield lot


@dataclass(frozen=True)
class _Pass(Generic[Item, Result]):
    """Returns its failure: raised, it would be run again on pasts that it had already advanced."""

    function: Callable[[Any, Sequence[Item]], list[Result]]
    state: "_State"

    def __call__(self, items: list[Item]) -> Sequence[Result | Exception]:
        try:
            return self.function(self.state.model, items)
        except InputError:  # raised before anything is read, and only one request's fault
            raise
        except Exception as error:
            return [error] * len(items)


@dataclass(frozen=True, eq=False)
class _State:
    """What all requests to one model share."""

    model: CausalModel
    generating: KVCacheBudget
    prefixes: PrefixCache = field(default_factory=PrefixCache)
    long_readings: asyncio.Semaphore = field(
        default_factory=lambda: asyncio.Semaphore(LONG_READINGS)
    )


class CausalRunner:
    """One request's hold on a causal model."""

    def __init__(
        self, runtime: Runtime, served: ServedModel, lexicon: Lexicon, state: _State
    ) -> None:
        self.served = served
        self.tokenizer = served.tokenizer
        self.lexicon = lexicon
        self.model = state.model
        self.generating = state.generating
        self._runtime = runtime
        self._state = state

    @classmethod
    async def open(cls, runtime: Runtime, served: ServedModel) -> "CausalRunner":
        def begin() -> _State:
            model = served.loaded.custom or Decoder.of(served.transformer, served.loaded.card)
            return _State(model, KVCacheBudget.for_context(model.context))

        return cls(runtime, served, await lexicon_of(served), await attached(served, _State, begin))

    def prompt(self, text: str, *, bos: bool) -> Prompt:
        """One with no tokens means the start of a document."""
        tokens = self.tokenizer.encode(text, special=False)
        return frame(tokens, self.model.framing, bos=bos or not tokens.ids)

    def check_ids(self, ids: Iterable[int], param: str | None = None) -> None:
        if (highest := max(ids, default=0)) >= self.model.vocabulary_size:
            raise InputError(
                f"Token id {highest:,} is past this model's last, "
                f"{self.model.vocabulary_size - 1:,}. Use the ids that /v1/tokenize gives for it.",
                code="unknown_token",
                param=param,
            )

    async def read(self, readings: Sequence[Query]) -> list[Measures]:
        """Short readings share batches. A long one goes in chunks, and others pass between them."""
        self.check_ids(max(one.question.targets, default=0) for one in readings)
        chunk = max(1, self._runtime.settings.batch_tokens // 4)
        short = [index for index, one in enumerate(readings) if len(one.ids) <= 2 * chunk]
        batched = await self._run(read, [readings[index] for index in short], attrgetter("cost"))
        answers = dict(zip(short, batched, strict=True))
        for index, reading in enumerate(readings):
            if index not in answers:
                answers[index] = await self._read_in_chunks(reading, chunk)
        return [answers[index] for index in range(len(readings))]

    async def prefix(self, ids: tuple[int, ...]) -> Prefix:
        """Read a prompt, going on from the recent one that is most like it."""
        nearest, shared = self._state.prefixes.nearest(ids)
        if nearest is not None and nearest.ids == ids:
            prefix = nearest
        else:
            shared = min(shared, len(ids) - 1)
            if nearest and isinstance(nearest.past, Rewindable) and shared >= SHORT_CONTEXT:
                past = await self._runtime.call(partial(nearest.past.fork, shared), 1)
                reading = Query(ids[shared:], Question(last=True), past)
            else:
                reading = Query(ids, Question(last=True), self.model.begin())
            [answer] = await self.read([reading])
            assert reading.past is not None
            prefix = Prefix(ids, reading.past, answer.last)
        self._state.prefixes.add(prefix)
        return prefix

    async def continuations(
        self, prefix: Prefix, sequences: Sequence[Sequence[int]], shaping: Shaping
    ) -> list[float]:
        """Each sequence's log-probability after the prefix, which is not read again."""
        self.check_ids(ids[0] for ids in sequences)
        totals = shaping(prefix.logprobs)[[ids[0] for ids in sequences]].astype(np.float64)
        longer = [index for index, ids in enumerate(sequences) if len(ids) > 1]
        readings = [
            prefix.then(sequences[index][:-1], Question(sequences[index][1:], shaping=shaping))
            for index in longer
        ]
        totals[longer] += [one.logprob.sum(dtype=np.float64) for one in await self.read(readings)]
        return list(totals.tolist())

    async def advance(self, generations: Sequence[Generation]) -> list[Step]:
        """One step. Callers that ask again at once stay in one batch: continuous batching."""
        return await self._run(advance, generations, lambda _: 1)

    async def _read_in_chunks(self, reading: Query, size: int) -> Measures:
        async with self._state.long_readings:
            past = reading.own_past()
            parts = []
            for chunk in reading.chunks(size, self.model.begin() if past is None else past):
                parts += await self._run(read, [chunk], attrgetter("cost"))
        return Measures.join(parts)

    async def _run(
        self,
        function: Callable[[CausalModel, Sequence[Item]], list[Result]],
        items: Sequence[Item],
        cost: Callable[[Item], int],
    ) -> list[Result]:
        results = []
        for result in await self._runtime.map(_Pass(function, self._state), items, cost):
            if isinstance(result, Exception):
                raise result
            results.append(result)
        return results
