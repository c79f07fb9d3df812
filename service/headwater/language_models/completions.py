"""OpenAI's completions: check a request, then generate its choices as a stream of pieces."""

import asyncio
import time
import uuid
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from typing import Any

from headwater.engine.runtime import Runtime
from headwater.engine.threads import off_loop
from headwater.errors import InvalidError
from headwater.language_models.causal_runner import CausalRunner
from headwater.language_models.choices import Opening, echoed, generated, read_prompts
from headwater.language_models.kv_cache_budget import MAX_SEQUENCES
from headwater.schemas.base import ModelReply
from headwater.schemas.completions import Choice, Completion, CompletionRequest, Logprobs, Usage
from headwater.settings import Settings
from headwater.version import __version__
from headwater_models.language.generation import Generation, Transcript
from headwater_models.language.measures import Measures, Question
from headwater_models.language.prefixes import Prefix
from headwater_models.language.prompts import spacing_notices
from headwater_models.language.queries import Query
from headwater_models.language.sampling import Sampler, Sampling, Shaping
from headwater_models.notices import Notice

ENTRY_BYTES = 40  # one token's log-probability as JSON
DRAW_CHARACTERS = 1000  # drawing a token takes about as long as tokenizing this much text


class Completer:
    """A request that has been checked. Nothing is generated until its pieces are asked for."""

    def __init__(
        self, reader: CausalRunner, request: CompletionRequest, openings: list[Opening]
    ) -> None:
        self._reader = reader
        self._request = request
        self._openings = openings
        self._generated = 0
        self._sampling = Sampling(
            Shaping(request.temperature, request.top_k, request.top_p),
            {int(id_): bias for id_, bias in request.logit_bias.items()},
            request.presence_penalty,
            request.frequency_penalty,
        )
        self.answered = ModelReply(**reader.served.reply_fields(self._notices()))
        marks = [reader.served.version.key, self.answered.revision, self.answered.precision]
        self._heading: dict[str, Any] = {
            "id": f"cmpl-{uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": request.model,
            "system_fingerprint": " ".join([*filter(None, marks), f"headwater-{__version__}"]),
        }

    @classmethod
    async def open(cls, runtime: Runtime, request: CompletionRequest) -> "Completer":
        _refuse_unsupported(request)
        prompts = _listed(request, runtime.settings)
        reader = await CausalRunner.open(runtime, await runtime.model(request.model, "generate"))
        reader.generating.admit(runtime.settings.max_queue)
        reader.check_ids(map(int, request.logit_bias), "logit_bias")
        characters = sum(len(prompt) + 20 for prompt in prompts)
        openings = await off_loop(characters, read_prompts, reader, prompts, request)
        tokens = sum(request.max_tokens + request.echo * len(one.prompt) for one in openings)
        entries = 1 if request.logprobs is None else request.logprobs + 3
        size = request.n * tokens * entries * ENTRY_BYTES
        runtime.settings.enforce("max_reply_bytes", size, param="max_tokens")
        return cls(reader, request, openings)

    async def whole(self) -> Completion:
        pieces = defaultdict(list)
        async with aclosing(self._pieces()) as stream:
            async for piece in stream:
                pieces[piece.index].append(piece)
        choices = [
            Choice(
                index=index,
                text="".join(piece.text for piece in own),
                logprobs=own[0].logprobs and Logprobs.join([p.logprobs for p in own if p.logprobs]),
                finish_reason=own[-1].finish_reason,
            )
            for index, own in sorted(pieces.items())
        ]
        notices = self.answered.notices
        return Completion(**self._heading, choices=choices, usage=self._usage(), notices=notices)

    async def events(self) -> AsyncGenerator[Completion, None]:
        notices = self.answered.notices
        async with aclosing(self._pieces()) as stream:
            async for piece in stream:
                if piece.text or piece.logprobs or piece.finish_reason:
                    yield Completion(**self._heading, choices=[piece], notices=notices)
                    notices = []
        if self._request.stream_options.include_usage:
            yield Completion(**self._heading, choices=[], usage=self._usage())

    async def _pieces(self) -> AsyncGenerator[Choice, None]:
        """Closing this stops the work."""
        queue: asyncio.Queue[Choice | asyncio.Task[None]] = asyncio.Queue()
        groups = self._groups()

        async def work() -> None:
            for index, copies in groups:
                await self._generate(index, copies, queue.put_nowait)

        # Half of the room at most, so that one request of many prompts cannot shut others out.
        count = min(len(self._openings) * self._request.n, MAX_SEQUENCES // 2)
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
        for index, opening in enumerate(self._openings):
            size = self._reader.generating.holds(len(opening.prompt) + request.max_tokens)
            for first in range(0, request.n, size):
                yield index, range(first, min(first + size, request.n))

    async def _generate(self, index: int, copies: range, emit: Callable[[Choice], None]) -> None:
        reader, request, opening = self._reader, self._request, self._openings[index]
        first = index * request.n
        async with reader.generating.taken(len(copies), len(opening.prompt) + request.max_tokens):
            prefix, measures = await self._read(opening)
            if request.echo or not request.max_tokens:
                echo = await off_loop(len(opening.text), echoed, opening, measures, reader, request)
                for copy in copies:
                    emit(echo.model_copy(update={"index": first + copy}))
            if not request.max_tokens:
                return
            running = {first + copy: self._generation(prefix, copy) for copy in copies}
            steps = await off_loop(
                DRAW_CHARACTERS * len(running),
                lambda: [one.draw(prefix.logprobs) for one in running.values()],
            )
            while running:
                for number, step in zip(list(running), steps, strict=True):
                    emit(generated(number, step, opening, reader.lexicon, request))
                    self._generated += 1
                    if step.finish:
                        del running[number]
                steps = await reader.advance(list(running.values()))

    async def _read(self, opening: Opening) -> tuple[Prefix, Measures]:
        reader, request, ids = self._reader, self._request, opening.prompt.ids
        if not request.echo or request.logprobs is None:
            return await reader.prefix(ids), Measures.blank(0)
        # With one token to draw or none, nobody reads on from here.
        past = reader.model.begin()
        question = Question(ids[1:], last=True, top=request.logprobs)
        reading = Query(ids, question, past if request.max_tokens > 1 else None)
        [measures] = await reader.read([reading])
        return Prefix(ids, past, measures.last), measures

    def _generation(self, prefix: Prefix, copy: int) -> Generation:
        request = self._request
        return Generation(
            prefix.past,
            self._reader.lexicon,
            Sampler(self._sampling, request.seed, copy),
            Transcript([request.stop] if isinstance(request.stop, str) else request.stop),
            self._reader.model.framing.ends,
            request.max_tokens,
            request.logprobs or 0,
        )

    def _usage(self) -> Usage:
        read = sum(len(opening.prompt) for opening in self._openings)
        return Usage(
            prompt_tokens=read,
            completion_tokens=self._generated,
            total_tokens=read + self._generated,
        )

    def _notices(self) -> list[Notice]:
        spaced = next((one.text for one in self._openings if one.text.endswith(" ")), "")
        notices = spacing_notices(spaced, "prompt")
        if cut := sum(opening.prompt.truncated for opening in self._openings):
            message = f"{cut:,} of the prompts were too long, and only their ends were read."
            notices.append(Notice("truncated", message))
        if extra := self._request.model_extra:
            names = ", ".join(name[:40] for name in list(extra)[:10])
            notices.append(Notice("ignored_fields", f"These fields had no effect: {names}."))
        return notices


def _refuse_unsupported(request: CompletionRequest) -> None:
    for name, given in (
        ("suffix", bool(request.suffix)),
        ("best_of", request.best_of not in (None, request.n)),
    ):
        if given:
            message = f"`{name}` is not supported. Leave it out."
            raise InvalidError(message, code="unsupported_parameter", param=name)


def _listed(request: CompletionRequest, settings: Settings) -> list[str | list[int]]:
    given: Any = request.prompt
    prompts = [given] if isinstance(given, str) or not given or isinstance(given[0], int) else given
    settings.enforce("max_inputs", len(prompts) * request.n, param="prompt")
    settings.enforce("max_characters", max(map(len, prompts)), param="prompt")
    return prompts
