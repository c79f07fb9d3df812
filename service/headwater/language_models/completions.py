"""OpenAI's completions: validates a request, then generates its choices as a stream of chunks."""

import asyncio
import time
import uuid
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from typing import Any

from headwater.engine.runtime import Runtime
from headwater.engine.threads import off_loop
from headwater.language_models.causal_runner import CausalRunner
from headwater.language_models.choices import CompletionPrompt, echoed, encode_prompts, generated
from headwater.language_models.unsupported_options import refuse_unsupported
from headwater.schemas.base import ModelReply
from headwater.schemas.completions import Choice, Completion, CompletionRequest, Logprobs, Usage
from headwater.settings import Settings
from headwater.version import __version__
from headwater_models.language.causal_inputs import CausalInput
from headwater_models.language.generation import Detokenizer, Generation, StopStrings
from headwater_models.language.logprobs import LogprobParams, TokenScores
from headwater_models.language.prefix_cache import Prefix
from headwater_models.language.prompts import spacing_notices
from headwater_models.language.sampling import LogitsWarper, Sampler, SamplingParams
from headwater_models.notices import Notice

ENTRY_BYTES = 40  # one token's log-probability as JSON
MAX_CONCURRENT_PROMPTS = 16
DRAW_CHARACTERS = 1000  # drawing a token takes about as long as tokenizing this much text


class CompletionGenerator:
    """A validated request. Generation starts when `complete` or `events` is called."""

    def __init__(
        self,
        runner: CausalRunner,
        request: CompletionRequest,
        prompts: list[CompletionPrompt],
        entries: int,
    ) -> None:
        self.entries = entries
        """The most tokens and log-probabilities that the reply can list."""
        self._runner = runner
        self._request = request
        self._prompts = prompts
        self._generated = 0
        longest = max(len(encoded.prompt) for encoded in prompts) + request.max_tokens
        self._is_large = runner.kv_budget.is_large(len(prompts) * request.n, longest)
        self._share = runner.kv_budget.request_share()
        self._sampling = SamplingParams(
            LogitsWarper(request.temperature, request.top_k, request.top_p),
            {int(id_): bias for id_, bias in request.logit_bias.items()},
            request.presence_penalty,
            request.frequency_penalty,
        )
        self.model_reply = ModelReply(**runner.served.reply_fields(self._notices()))
        names = [runner.served.version.key, self.model_reply.revision, self.model_reply.precision]
        self._shared: dict[str, Any] = {
            "id": f"cmpl-{uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": request.model,
            "system_fingerprint": " ".join([*filter(None, names), f"headwater-{__version__}"]),
        }

    @classmethod
    async def open(cls, runtime: Runtime, request: CompletionRequest) -> "CompletionGenerator":
        refuse_unsupported(request)
        given = _prompt_list(request, runtime.settings)
        runner = await CausalRunner.open(runtime, await runtime.model(request.model, "generate"))
        runner.kv_budget.admit(runtime.settings.max_queue)
        runner.check_ids(map(int, request.logit_bias), "logit_bias")
        characters = sum(len(prompt) + 20 for prompt in given)
        prompts = await off_loop(characters, encode_prompts, runner, given, request)
        tokens = sum(request.max_tokens + request.echo * len(one.prompt) for one in prompts)
        entries = 1 if request.logprobs is None else request.logprobs + 3
        size = request.n * tokens * entries * ENTRY_BYTES
        runtime.settings.enforce("max_reply_bytes", size, param="max_tokens")
        return cls(runner, request, prompts, size // ENTRY_BYTES)

    async def complete(self) -> Completion:
        texts: defaultdict[int, list[str]] = defaultdict(list)
        lists: defaultdict[int, Logprobs] = defaultdict(Logprobs.empty)
        last = {}
        async with aclosing(self._chunks()) as stream:
            async for chunk in stream:
                texts[chunk.index].append(chunk.text)
                last[chunk.index] = chunk.finish_reason
                if chunk.logprobs:
                    lists[chunk.index].extend(chunk.logprobs)
        choices = [
            Choice(index=at, text="".join(texts[at]), logprobs=lists.get(at), finish_reason=reason)
            for at, reason in sorted(last.items())
        ]
        notices = self.model_reply.notices
        return Completion(**self._shared, choices=choices, usage=self._usage(), notices=notices)

    async def events(self) -> AsyncGenerator[Completion, None]:
        notices = self.model_reply.notices
        async with aclosing(self._chunks()) as stream:
            async for chunk in stream:
                if chunk.text or chunk.logprobs or chunk.finish_reason:
                    yield Completion(**self._shared, choices=[chunk], notices=notices)
                    notices = []
        if self._request.stream_options.include_usage:
            yield Completion(**self._shared, choices=[], usage=self._usage())

    async def _chunks(self) -> AsyncGenerator[Choice, None]:
        """Closing this generator cancels the generation."""
        queue: asyncio.Queue[Choice | asyncio.Task[None]] = asyncio.Queue()
        groups = self._groups()

        async def work() -> None:
            for index, choices in groups:
                await self._generate(index, choices, queue.put_nowait)

        count = min(len(self._prompts) * self._request.n, MAX_CONCURRENT_PROMPTS)
        workers = {asyncio.create_task(work()) for _ in range(count)}
        try:
            for worker in workers:
                worker.add_done_callback(queue.put_nowait)
            while workers:
                if isinstance(item := await queue.get(), Choice):
                    yield item
                else:
                    workers.remove(item)
                    item.result()
        finally:
            for worker in workers:
                worker.cancel()

    def _groups(self) -> Iterator[tuple[int, range]]:
        """Each prompt with as many of its choices as can be generated at once."""
        request = self._request
        for index, encoded in enumerate(self._prompts):
            size = self._runner.kv_budget.max_sequences(len(encoded.prompt) + request.max_tokens)
            for first in range(0, request.n, size):
                yield index, range(first, min(first + size, request.n))

    async def _generate(self, index: int, choices: range, emit: Callable[[Choice], None]) -> None:
        runner, request, encoded = self._runner, self._request, self._prompts[index]
        first, listed = index * request.n, request.logprobs is not None
        length = len(encoded.prompt) + request.max_tokens
        async with runner.kv_budget.reserve(
            self._share, len(choices), length, large=self._is_large
        ):
            prefix, scores = await self._prefill(encoded)
            if request.echo or not request.max_tokens:
                echo = await off_loop(len(encoded.text), echoed, encoded, scores, runner, request)
                for choice in choices:
                    emit(echo.model_copy(update={"index": first + choice}))
            if not request.max_tokens:
                return
            running = {first + choice: self._generation(prefix, choice) for choice in choices}
            steps = await off_loop(
                DRAW_CHARACTERS * len(running),
                lambda: [one.draw(prefix.logprobs) for one in running.values()],
            )
            while running:
                for number, step in zip(list(running), steps, strict=True):
                    emit(generated(number, step, len(encoded.text), runner.token_table, listed))
                    self._generated += 1
                    if step.finish:
                        del running[number]
                steps = await runner.advance(list(running.values()))

    async def _prefill(self, encoded: CompletionPrompt) -> tuple[Prefix, TokenScores]:
        runner, request, ids = self._runner, self._request, encoded.prompt.ids
        if not request.echo or request.logprobs is None:
            return await runner.prefix(ids), TokenScores.empty(0)
        # With at most one token to generate, the KV cache is not needed again.
        past = runner.model.new_past()
        params = LogprobParams(ids[1:], last=True, top=request.logprobs)
        item = CausalInput(ids, params, past if request.max_tokens > 1 else None)
        [scores] = await runner.run([item])
        return Prefix(ids, past, scores.last), scores

    def _generation(self, prefix: Prefix, choice: int) -> Generation:
        request, table = self._request, self._runner.token_table
        special = self._runner.model.special_tokens
        ending = prefix.ids[-max(map(len, special.stop_strings), default=1) :]
        return Generation(
            prefix.past,
            table,
            Sampler(self._sampling, request.seed, choice),
            Detokenizer([request.stop] if isinstance(request.stop, str) else request.stop),
            special.ends,
            request.max_tokens,
            request.logprobs or 0,
            StopStrings(special.stop_strings, b"".join(table.pieces[id_] for id_ in ending)),
        )

    def _usage(self) -> Usage:
        prompt_tokens = sum(len(encoded.prompt) for encoded in self._prompts)
        return Usage(
            prompt_tokens=prompt_tokens,
            completion_tokens=self._generated,
            total_tokens=prompt_tokens + self._generated,
        )

    def _notices(self) -> list[Notice]:
        spaced = next((one.text for one in self._prompts if one.text.endswith(" ")), "")
        notices = spacing_notices(spaced, "prompt")
        if cut := sum(encoded.prompt.truncated for encoded in self._prompts):
            message = f"{cut:,} of the prompts were too long, and only their ends were read."
            notices.append(Notice("truncated", message))
        if extra := self._request.model_extra:
            names = ", ".join(name[:40] for name in list(extra)[:10])
            notices.append(Notice("ignored_fields", f"These fields had no effect: {names}."))
        return notices


def _prompt_list(request: CompletionRequest, settings: Settings) -> list[str | list[int]]:
    given: Any = request.prompt
    prompts = [given] if isinstance(given, str) or not given or isinstance(given[0], int) else given
    settings.enforce("max_inputs", len(prompts) * request.n, param="prompt")
    settings.enforce("max_characters", max(map(len, prompts)), param="prompt")
    return prompts
