"""Runs a causal model for the routes, in batches on the model thread."""

import asyncio
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import Any, Generic, TypeVar, cast

import numpy as np

from headwater.engine.loaded import ServedModel
from headwater.engine.runtime import Runtime
from headwater.engine.turns import FairSemaphore
from headwater.language_models.kv_cache_budget import KVCacheBudget
from headwater_models.errors import InputError
from headwater_models.language.causal import CausalModel, FixedState
from headwater_models.language.causal_inputs import CausalInput, run_causal
from headwater_models.language.decoder import Decoder
from headwater_models.language.generation import Generation, Step, advance
from headwater_models.language.logprobs import LogprobParams, TokenScores
from headwater_models.language.prefix_cache import SHORT_CONTEXT, Prefix, PrefixCache
from headwater_models.language.prompts import Prompt, add_special_tokens
from headwater_models.language.sampling import LogitsWarper
from headwater_models.language.token_table import TokenTable

Item = TypeVar("Item")
Result = TypeVar("Result")

# Inputs are queued this many tokens at a time, to bound the memory of a long text's windows.
CHUNK_TOKENS = 32_768
# Each long input holds a window's keys and values: 75 MB for GPT-2.
MAX_LONG_INPUTS = 3


async def cached_on_model(
    served: ServedModel, key: Hashable, build: Callable[[], Result]
) -> Result:
    """Build a value from a model once, and keep it for as long as the model is cached."""
    attachments = served.loaded.attachments
    if key not in attachments:
        async with attachments.setdefault((key, "lock"), asyncio.Lock()):
            if key not in attachments:
                attachments[key] = await asyncio.to_thread(build)
    built: Result = attachments[key]
    return built


async def token_table_of(served: ServedModel) -> TokenTable:
    loaded, tokenizer = served.loaded, served.tokenizer
    if served.version.kind == "causal_lm" and loaded.custom is not None:
        size = loaded.custom.vocabulary_size
    elif served.version.kind in ("causal_lm", "masked_lm"):
        size = served.transformer.network.geometry.vocabulary
    else:
        size = tokenizer.size
    return await cached_on_model(served, TokenTable, partial(TokenTable, tokenizer, size))


@dataclass(frozen=True)
class _BatchFunction(Generic[Item, Result]):
    """Returns errors instead of raising: the batcher would retry on already advanced pasts."""

    function: Callable[[Any, Sequence[Item]], list[Result]]
    state: "_State"

    def __call__(self, items: list[Item]) -> Sequence[Result | Exception]:
        try:
            return self.function(self.state.model, items)
        except InputError:  # raised before any past changes, so a retry is safe
            raise
        except Exception as error:
            return [error] * len(items)


@dataclass(frozen=True, eq=False)
class _State:
    """What all requests to one model share."""

    model: CausalModel
    token_table: TokenTable
    kv_budget: KVCacheBudget
    prefixes: PrefixCache = field(default_factory=PrefixCache)
    long_inputs: FairSemaphore = field(default_factory=lambda: FairSemaphore(MAX_LONG_INPUTS, 2))


class CausalRunner:
    """One request's access to a causal model and its shared caches."""

    def __init__(self, runtime: Runtime, served: ServedModel, state: _State) -> None:
        self.served = served
        self.tokenizer = served.tokenizer
        self.token_table = state.token_table
        self.model = state.model
        self.kv_budget = state.kv_budget
        self._runtime = runtime
        self._state = state

    @classmethod
    async def open(cls, runtime: Runtime, served: ServedModel) -> "CausalRunner":
        table = await token_table_of(served)

        def build() -> _State:
            loaded = served.loaded
            model = loaded.custom or Decoder.of(served.transformer, loaded.card, loaded.folder)
            return _State(model, table, KVCacheBudget(model.context))

        return cls(runtime, served, await cached_on_model(served, _State, build))

    def with_model(self, model: CausalModel) -> "CausalRunner":
        """For a changed copy of the model. It shares no batches or prefixes with the original."""
        state = replace(self._state, model=model, prefixes=PrefixCache(max_bytes=0))
        return CausalRunner(self._runtime, self.served, state)

    def prompt(self, text: str, *, bos: bool | None) -> Prompt:
        """An empty prompt becomes the start token."""
        tokens = self.tokenizer.encode(text, special=False)
        return add_special_tokens(
            tokens, self.model.special_tokens, bos=bos if tokens.ids else True
        )

    def check_ids(self, ids: Iterable[int], param: str | None = None) -> None:
        if (highest := max(ids, default=0)) >= self.model.vocabulary_size:
            raise InputError(
                f"Token id {highest:,} is past this model's last, "
                f"{self.model.vocabulary_size - 1:,}. Use the ids that /v1/tokenize gives for it.",
                code="unknown_token",
                param=param,
            )

    async def run(self, items: Sequence[CausalInput]) -> list[TokenScores]:
        """Batch the short inputs. Run long ones in chunks, so other requests can run between."""
        self.check_ids(max(one.params.targets, default=0) for one in items)
        whole, chunk = self._runtime.chunk_sizes()
        short = [index for index, one in enumerate(items) if len(one.ids) <= whole]
        batched = await self._map(run_causal, [items[at] for at in short], attrgetter("cost"))
        results = dict(zip(short, batched, strict=True))
        for index, item in enumerate(items):
            if index not in results:
                results[index] = await self._run_in_chunks(item, chunk)
        return [results[index] for index in range(len(items))]

    async def prefix(self, ids: tuple[int, ...]) -> Prefix:
        """Run a prompt, reusing the longest matching prefix in the cache."""
        nearest, shared = self._state.prefixes.nearest(ids)
        if nearest is not None and nearest.ids == ids:
            prefix = nearest
        else:
            shared = min(shared, len(ids) - 1)
            if nearest and not isinstance(nearest.past, FixedState) and shared >= SHORT_CONTEXT:
                past = await self._runtime.call(partial(nearest.past.fork, shared), 1)
                item = CausalInput(ids[shared:], LogprobParams(last=True), past)
            else:
                item = CausalInput(ids, LogprobParams(last=True), self.model.new_past())
            [scores] = await self.run([item])
            assert item.past is not None
            prefix = Prefix(ids, item.past, scores.last, float(scores.last_shift[0]))
        self._state.prefixes.add(prefix)
        return prefix

    async def continuations(
        self, prefix: Prefix, sequences: Sequence[Sequence[int]], warper: LogitsWarper
    ) -> list[float]:
        """Each sequence's log-probability after the prefix."""
        self.check_ids(ids[0] for ids in sequences)
        totals = warper(prefix.logprobs)[[ids[0] for ids in sequences]].astype(np.float64)
        longer = {index: ids for index, ids in enumerate(sequences) if len(ids) > 1}
        scores = await self.run(
            [
                prefix.continue_with(ids[:-1], LogprobParams(ids[1:], warper=warper))
                for ids in longer.values()
            ]
        )
        totals[list(longer)] += [one.logprob.sum(dtype=np.float64) for one in scores]
        return list(totals.tolist())

    async def advance(self, generations: Sequence[Generation]) -> list[Step]:
        """One decoding step. Concurrent callers share a batch: continuous batching."""
        return await self._map(advance, generations, lambda _: 1)

    async def _run_in_chunks(self, item: CausalInput, size: int) -> TokenScores:
        async with self._state.long_inputs.hold():
            past = item.writable_past()
            parts = []
            for chunk in item.chunks(size, self.model.new_past() if past is None else past):
                parts += await self._map(run_causal, [chunk], attrgetter("cost"))
        return TokenScores.concat(parts)

    async def _map(
        self,
        function: Callable[[CausalModel, Sequence[Item]], list[Result]],
        items: Sequence[Item],
        cost: Callable[[Item], int],
    ) -> list[Result]:
        results = await self._runtime.map(_BatchFunction(function, self._state), items, cost)
        if error := next((one for one in results if isinstance(one, Exception)), None):
            raise error
        return cast(list[Result], results)
