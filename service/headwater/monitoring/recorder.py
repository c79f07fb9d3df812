"""Records predictions in memory. A request only calls `observe`, which never touches storage."""

import asyncio
import logging
import random
import sys
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import lru_cache

import anyio.to_thread

from headwater.engine.loaded import ServedModel
from headwater.engine.runtime import Runtime
from headwater.monitoring.answers import Given, answers_of, count_answers
from headwater.monitoring.batches import RECORD_BYTES, Entry
from headwater.monitoring.prediction_ids import label_checksum, new_ids
from headwater.monitoring.retention import Retention
from headwater.monitoring.settings import Monitored, MonitoredModels
from headwater.monitoring.shadow import Question, Questions, ShadowRunner
from headwater.monitoring.writer import TICK_SECONDS, Writer
from headwater.schemas.text import Pair
from headwater.settings import MIB
from headwater.storage.store import repeat
from headwater_models.classifier.inference.prediction import Prediction

# A longer text is counted and tested for drift, but is neither kept nor shown to the shadow.
LONGEST_TEXT = 20_000
_RETENTION_SECONDS = 2
log = logging.getLogger(__name__)
_label_checksum = lru_cache(4096)(label_checksum)


class Recorder:
    def __init__(self, runtime: Runtime) -> None:
        capacity = round(runtime.settings.traffic_buffer_mb * MIB)
        self.runtime = runtime
        self.models = MonitoredModels(runtime.storage.database)
        self.writer = Writer(runtime, self.models, capacity)
        self.catch_up_others: Callable[[], Awaitable[None]] | None = None
        """Has the replica's other API processes write what they have recorded."""
        self._shadow = ShadowRunner(runtime, capacity, self.writer.add)
        self._shadow_task: asyncio.Task[None] | None = None
        self._stop = threading.Event()

    def start(self) -> None:
        retention = Retention(self.runtime.storage.database, self.runtime.settings, self.models)
        self.writer.late_vectors.loop = asyncio.get_running_loop()
        repeat(self.models.refresh, TICK_SECONDS, self._stop)
        repeat(self.writer.tick, TICK_SECONDS, self._stop)
        repeat(retention.enforce, _RETENTION_SECONDS, self._stop)
        self._shadow_task = asyncio.create_task(self._shadow.run(self.models.get))

    async def close(self) -> None:
        """Write what is waiting, unless the database is unavailable."""
        self._stop.set()
        self.writer.late_vectors.loop = None
        if self._shadow_task:
            self._shadow_task.cancel()
        if self.runtime.storage.database.available:
            with suppress(Exception):
                await anyio.to_thread.run_sync(self.writer.catch_up)

    async def catch_up(self) -> None:
        """Write what this replica has recorded so far, so that a reader sees it."""
        await anyio.to_thread.run_sync(self.writer.catch_up)
        if self.catch_up_others:
            await self.catch_up_others()

    def observe(
        self, served: ServedModel, texts: Sequence[Pair], prediction: Prediction
    ) -> list[str] | None:
        """Each text's prediction id, or None while monitoring is off. Never blocks or raises."""
        monitored = self.models.get(served.version.name)
        if monitored is None or not monitored.settings.sample:
            return None
        try:
            return self._record(monitored, served, texts, prediction)
        except Exception:
            log.exception("A prediction was not recorded", extra={"model": monitored.name})
            self.writer.lose(monitored, Counter(total=len(texts), count=len(texts)))
            return None

    def _record(
        self,
        monitored: Monitored,
        served: ServedModel,
        texts: Sequence[Pair],
        prediction: Prediction,
    ) -> list[str]:
        settings, version, created = monitored.settings, served.version.version, time.time()
        answers = answers_of(prediction)
        rows = [at for at in range(len(texts)) if random.random() < settings.sample]
        short = [at for at in rows if len(texts[at][0]) + len(texts[at][1] or "") <= LONGEST_TEXT]
        kept = set(short if settings.keep_text else ())
        fields = (
            (bool(one.abstained), at in kept, _label_checksum(one.labels))
            for at, one in enumerate(answers)
        )
        ids = new_ids(monitored.secret, created, version, fields)

        counts = count_answers(version, (answers[at] for at in rows))
        counts["total"] = len(texts)
        if prediction.fast is not None:
            counts["fast"] = int(prediction.fast[rows].sum())
        if settings.keep_text and len(short) < len(rows):
            counts["long_texts"] = len(rows) - len(short)
        if rows and settings.shadow not in (None, version):
            items = [Question(ids[at], created, texts[at], answers[at]) for at in short]
            questions = Questions(monitored, items, _bytes_of([texts[at] for at in short]))
            asked = len(items) if self._shadow.waiting.offer(questions) else 0
            counts[f"skipped:{settings.shadow}"] = len(rows) - asked
        text_rows = [
            _text_row(monitored, version, created, ids[at], texts[at], answers[at]) for at in kept
        ]
        size = _bytes_of([texts[at] for at in kept]) + 100 * len(counts)
        self.writer.add(Entry(monitored, created, counts, text_rows, bytes=size))

        if rows and prediction.vectors is not None:
            self.writer.backlog(monitored).add(
                served.version, created, prediction, rows, texts, ids
            )
        return ids


def _text_row(
    monitored: Monitored, version: int, created: float, id: str, text: Pair, answer: Given
) -> dict[str, object]:
    return {
        "id": id,
        "model": monitored.name,
        "model_version": version,
        "created": created,
        "text": text[0],
        "text_pair": text[1],
        "answer": answer.stored(),
        "abstained": bool(answer.abstained),
    }


def _bytes_of(texts: Sequence[Pair]) -> int:
    """About the memory that a request's records hold."""
    held = sum(sys.getsizeof(text) + sys.getsizeof(pair) for text, pair in texts)
    return held + RECORD_BYTES * (1 + len(texts))
