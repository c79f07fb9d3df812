"""Embeds texts with the encoder of a served classifier, and scores the vectors with its head."""

import asyncio
import math
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from weakref import WeakValueDictionary

import numpy as np
import torch
from starlette.concurrency import run_in_threadpool
from torch import Tensor

from headwater.classifiers.classify import class_outputs, describe
from headwater.embeddings.pools import PoolTexts, Vectors
from headwater.engine.loaded import ServedModel
from headwater.engine.runtime import Runtime
from headwater.errors import ConflictError
from headwater.schemas.text import Pair
from headwater.storage.pools import Pool, PoolPart
from headwater_models.batching import chunk_by_cost
from headwater_models.classifier.description import Description
from headwater_models.duplicates import copy_key
from headwater_models.labelling.selection import Texts

RECENT_TEXTS = 20_000
_CHARACTERS_AT_ONCE = 50_000
_ROW_CHARACTERS = 32  # added to each text's length, which bounds the texts of a batch

# The vectors of texts that no data set holds, by encoder and hash, least recently used first.
_recent: OrderedDict[tuple[object, int], tuple[int, Vectors]] = OrderedDict()
_pool_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


@dataclass(frozen=True)
class Embedder:
    """A pretrained classifier has no separate head, so its logits serve as its vectors."""

    runtime: Runtime
    served: ServedModel

    @property
    def description(self) -> Description:
        return describe(self.served.loaded)

    def pool(self, dataset: str, text_column: str, text_pair_column: str | None) -> Pool:
        """All heads on one frozen encoder share a pool. Any other version has one of its own."""
        description = self.description
        encoder = description.encoder or self.served.version
        pooling = description.pooling if self.served.loaded.custom else "logits"
        layout = pooling, description.max_tokens, description.lowercase
        return Pool(
            dataset, text_column, text_pair_column, encoder.source, encoder.revision, *layout
        )

    async def embed(self, texts: Sequence[Pair]) -> Vectors:
        found = []
        for some in chunk_by_cost(texts, _characters, _CHARACTERS_AT_ONCE):
            prediction = await class_outputs(self.runtime, self.served, some, "window", fast=False)
            vectors = prediction.logits if prediction.vectors is None else prediction.vectors
            found.append(vectors.float().cpu().numpy())
        return np.concatenate(found)

    async def embed_recent(self, texts: Sequence[Pair]) -> PoolPart:
        """Like `embed`, for texts that come again. Its rows are their positions."""
        self.runtime.storage.catalog.on_erasure.add(_recent.clear)
        encoder = self.pool("", "", None).encoder
        found = {text: _recent.get((encoder, hash(text))) for text in texts}
        if new := [text for text, known in found.items() if known is None]:
            keys = await asyncio.to_thread(lambda: [copy_key(text) for text in new])
            vectors = map(np.copy, await self.embed(new))  # or one row would keep them all alive
            found.update(zip(new, zip(keys, vectors, strict=True), strict=True))
        entries = {text: known for text, known in found.items() if known}
        for text, known in entries.items():
            _recent.pop((encoder, hash(text)), None)  # so that it goes last
            _recent[encoder, hash(text)] = known
        while len(_recent) > RECENT_TEXTS:
            _recent.popitem(last=False)
        keys, rows = [entries[text][0] for text in texts], [entries[text][1] for text in texts]
        return PoolPart(np.arange(len(texts)), np.array(keys, np.int64), np.stack(rows))

    async def embed_pool(
        self, texts: PoolTexts, report: Callable[[float], None] = lambda fraction: None
    ) -> None:
        """Store the parts that are missing. Requests for one pool wait for the first of them."""
        pools = self.runtime.storage.pools
        async with _pool_locks.setdefault(texts.pool.id, asyncio.Lock()):
            missing = await run_in_threadpool(self.missing_parts, texts)
            reader, done = texts.read(missing), len(texts.parts) - len(missing)
            while part := await asyncio.to_thread(next, reader, None):
                report(done / len(texts.parts))
                content = await asyncio.to_thread(part.embedded, await self.embed(part.texts))
                await run_in_threadpool(pools.add, texts.pool, part.part, content)
                done += 1

    def missing_parts(self, texts: PoolTexts) -> list[int]:
        stored = self.runtime.storage.pools.stored_parts(texts.pool)
        return [part for part in texts.parts if part not in stored]

    def stored_parts(self, texts: PoolTexts) -> Iterator[PoolPart]:
        storage = self.runtime.storage
        for part in texts.parts:
            if (content := storage.pools.read(texts.pool, part)) is None:
                storage.datasets.get(texts.pool.dataset)  # a 404 if it was deleted just now
                raise ConflictError(
                    "Some stored vectors of this data set were damaged, or rows were erased. "
                    "Send the request again to have them computed afresh.",
                    code="dataset_damaged",
                    param="dataset",
                )
            yield content

    def logits(self, vectors: Vectors) -> Tensor:
        classifier, rows = self.served.loaded.custom, torch.from_numpy(vectors)
        logits: Tensor = classifier.head(rows) if classifier else rows
        return logits

    def scored(self, part: PoolPart) -> Texts:
        logits, description = self.logits(part.vectors), self.description
        if description.task == "multi_label":
            threshold = min(max(description.label_threshold, 1e-6), 1 - 1e-6)
            logits = logits - math.log(threshold / (1 - threshold))
        rows, keys, vectors = map(torch.from_numpy, (part.rows, part.keys, part.vectors))
        return Texts(rows, keys, vectors, logits)


def _characters(text: Pair) -> int:
    return len(text[0]) + len(text[1] or "") + _ROW_CHARACTERS
