"""Has a shadow version answer recorded texts, in the gaps between requests."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from headwater.classifiers.classify import class_outputs
from headwater.engine.runtime import Runtime
from headwater.errors import HeadwaterError
from headwater.monitoring.answers import Given, answers_of
from headwater.monitoring.batches import RECORD_BYTES, Buffer, Entry
from headwater.monitoring.settings import Monitored
from headwater_models.errors import InputError

_POLL_SECONDS = 0.2
# The model thread counts as idle once it has had no other work for this long.
_IDLE_SECONDS = 0.02
# If it is never idle, the shadow still answers one slice in this time.
_LONGEST_WAIT_SECONDS = 1
# A request that arrives during a slice waits for it, so a slice is a few short texts.
_SLICE_CHARACTERS = 1000
_TAKEN_BYTES = 100 * RECORD_BYTES
log = logging.getLogger(__name__)


class Question(NamedTuple):
    """A recorded text, with the answer that its caller got."""

    id: str
    created: float
    text: tuple[str, str | None]
    served: Given

    @property
    def characters(self) -> int:
        return len(self.text[0]) + len(self.text[1] or "")


@dataclass(frozen=True)
class Questions:
    monitored: Monitored
    items: Sequence[Question]
    bytes: int


class ShadowRunner:
    def __init__(self, runtime: Runtime, capacity: int, record: Callable[[Entry], None]) -> None:
        self.waiting: Buffer[Questions] = Buffer(capacity)
        self._runtime = runtime
        self._record = record

    async def run(self, current: Callable[[str], Monitored | None]) -> None:
        """Runs until it is cancelled. `current` gives a model's latest settings."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            while taken := self.waiting.take(_TAKEN_BYTES):
                for monitored, group in groupby(taken, lambda one: one.monitored):
                    for part in _slices([item for one in group for item in one.items]):
                        if _still_wanted(monitored, current(monitored.name)):
                            await self._wait_until_idle()
                            await self._compare(monitored, part)

    async def _wait_until_idle(self) -> None:
        batcher, deadline = self._runtime.batcher, time.monotonic() + _LONGEST_WAIT_SECONDS
        while time.monotonic() < deadline:
            before = batcher.totals.batches, batcher.totals.busy_seconds
            await asyncio.sleep(_IDLE_SECONDS)
            if not batcher.queued and before == (
                batcher.totals.batches,
                batcher.totals.busy_seconds,
            ):
                return

    async def _compare(self, monitored: Monitored, questions: list[Question]) -> None:
        version = monitored.settings.shadow
        answers = await self._answers(f"{monitored.name}@{version}", questions)
        pairs = zip(questions, answers, strict=True)
        for created, group in groupby(pairs, lambda pair: pair[0].created):
            compared = list(group)
            rows = [
                {
                    "id": question.id,
                    "model": monitored.name,
                    "version": version,
                    "created": created,
                    "served": question.served.stored(),
                    "shadow": answer.stored(),
                }
                for question, answer in compared
                if answer and answer.shown != question.served.shown
            ]
            outcome = "compared" if answers[0] else "skipped"
            counts = Counter({f"{outcome}:{version}": len(compared)})
            counts[f"disagreed:{version}"] = len(rows)
            size = RECORD_BYTES * (1 + len(rows))
            self._record(Entry(monitored, created, counts, disagreements=rows, bytes=size))

    async def _answers(self, model: str, questions: list[Question]) -> Sequence[Given | None]:
        try:
            served = await self._runtime.model(model, "classify")
            texts = [question.text for question in questions]
            return answers_of(await class_outputs(self._runtime, served, texts, "window"))
        except (HeadwaterError, InputError) as error:
            log.debug("A shadow version failed", extra={"model": model, "code": error.code})
        except Exception:
            log.exception("A shadow version failed", extra={"model": model})
        return [None] * len(questions)


def _still_wanted(then: Monitored, now: Monitored | None) -> bool:
    return bool(now and now.secret == then.secret and now.settings.shadow == then.settings.shadow)


def _slices(questions: list[Question]) -> Iterator[list[Question]]:
    part: list[Question] = []
    size = 0
    for question in questions:
        part.append(question)
        size += question.characters + 10  # a text's special tokens
        if size >= _SLICE_CHARACTERS:
            yield part
            part, size = [], 0
    if part:
        yield part
