"""Groups a window's unfamiliar texts into topics."""

from collections import Counter
from weakref import WeakSet

import torch
from anyio.to_thread import run_sync
from torch import Tensor

from headwater.classifiers.classify import class_outputs
from headwater.engine.loaded import LoadedModel, ServedModel
from headwater.engine.runtime import Runtime
from headwater.monitoring.drift import Findings
from headwater.monitoring.settings import Monitored
from headwater.monitoring.texts import texts_by_id
from headwater.schemas.monitoring import Topic
from headwater.schemas.text import Pair
from headwater.storage.model_version import ModelVersion
from headwater_models.monitoring.topics import FEWEST_TEXTS, group_by_topic

MOST_TOPICS = 10
EXAMPLES = 10
# No vector is stored, so the latest of the texts are embedded again, each from its start.
_MOST_TEXTS = 500
_EMBEDDED_CHARACTERS = 500
_CACHE = "topic_vectors"
_caching: WeakSet[LoadedModel] = WeakSet()


async def find_topics(
    runtime: Runtime, monitored: Monitored, version: ModelVersion, findings: Findings
) -> list[Topic]:
    """Without their texts, they can only be grouped by the label that they were closest to."""
    likeliest = {one.prediction_id: one.likeliest for one in findings.unfamiliar}
    kept = await run_sync(texts_by_id, runtime.storage.database, monitored, likeliest)
    ids = [id for id in likeliest if id in kept][:_MOST_TEXTS]
    if len(ids) < FEWEST_TEXTS:
        return [
            Topic(count=count, label=label, examples=[], prediction_ids=[])
            for label, count in Counter(likeliest.values()).most_common(MOST_TOPICS)
            if count >= FEWEST_TEXTS
        ]
    served = await runtime.model(version.key, "classify")
    vectors = await _vectors(runtime, served, {id: kept[id] for id in ids})
    assert findings.baseline is not None
    groups = await run_sync(group_by_topic, vectors, findings.baseline.center)
    topics = [[ids[at] for at in group] for group in groups[:MOST_TOPICS]]
    return [
        Topic(
            count=len(members),
            label=Counter(likeliest[id] for id in members).most_common(1)[0][0],
            examples=[kept[id][0] for id in members[:EXAMPLES]],
            prediction_ids=members[:EXAMPLES],
        )
        for members in topics
    ]


async def _vectors(runtime: Runtime, served: ServedModel, texts: dict[str, Pair]) -> Tensor:
    """The last call's vectors are reused, since a page that polls asks about the same texts."""
    known: dict[str, Tensor] = served.loaded.attachments.get(_CACHE, {})
    if new := [id for id in texts if id not in known]:
        starts = [_start(texts[id]) for id in new]
        vectors = (await class_outputs(runtime, served, starts, "truncate", fast=False)).vectors
        assert vectors is not None
        known = known | {id: vector.clone() for id, vector in zip(new, vectors, strict=True)}
    _caching.add(served.loaded)
    runtime.storage.catalog.on_erasure.add(_forget_vectors)
    served.loaded.attachments[_CACHE] = {id: known[id] for id in texts}
    return torch.stack([known[id] for id in texts])


def _forget_vectors() -> None:
    for loaded in list(_caching):
        loaded.attachments.pop(_CACHE, None)


def _start(text: Pair) -> Pair:
    first, second = text
    return first.strip()[:_EMBEDDED_CHARACTERS] or first, second and second[:_EMBEDDED_CHARACTERS]
