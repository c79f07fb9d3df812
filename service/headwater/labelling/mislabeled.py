"""Picks the texts whose label is probably wrong, of the stored labels and a data set's own."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from starlette.concurrency import run_in_threadpool

from headwater.classifiers.row_reader import RowReader
from headwater.labelling.classes import Labelled
from headwater.labelling.picks import Pick, Picks
from headwater.labelling.progress import Training
from headwater.labelling.sources import Source
from headwater.labelling.vectors import Embedder
from headwater.schemas.labelling import SuggestionRequest
from headwater.schemas.text import Pair
from headwater.storage.pools import PoolPart
from headwater_models.classifier.data.examples import labels_of
from headwater_models.classifier.objective import predictions
from headwater_models.labelling.doubts import LEAST_DOUBT, doubts

LATEST_LABELS = 10_000


@dataclass(frozen=True)
class _Doubted:
    doubt: float
    key: int
    row: int
    """In the data set, or a position among the stored labels."""
    given: tuple[str, ...]
    scores: list[float]
    text: Pair | None = None
    """Only for a stored label."""


async def mislabeled(
    embedder: Embedder, model: Labelled, request: SuggestionRequest, source: Source | None
) -> Picks:
    """A text that has been labelled twice, counting the data set's label, has been checked."""
    storage = embedder.runtime.storage
    stored = (await run_in_threadpool(storage.labels.current, model.name))[-LATEST_LABELS:]
    stored = [one for one in stored if one.text and model.pairs in (None, one.text[1] is not None)]
    texts = [one.text for one in stored if one.text]
    embedded = await embedder.embed_recent(texts) if texts else None

    def pick() -> Picks:
        entries = storage.labels.entry_counts(model.name)
        closed = {*storage.suggestions.unavailable(model.name, request.labeller)}
        own = _own_labels(embedder, model, source)
        rows: dict[int, int] = {}  # those of the stored labels' texts, by key
        found: dict[int, _Doubted] = {}
        for part in embedder.stored_parts(source.texts) if source else ():
            for key, row in zip(part.keys.tolist(), part.rows.tolist(), strict=True):
                if key in entries:
                    rows.setdefault(key, row)
                    entries[key] += row in own
            part = part.take(np.flatnonzero([row in own for row in part.rows.tolist()]))
            given = [own[row] for row in part.rows.tolist()]
            doubted = _doubted(embedder, model, part, given, [None] * len(given))
            found |= {one.key: one for one in doubted if one.key not in entries}
        if embedded:
            doubted = _doubted(embedder, model, embedded, [one.labels for one in stored], texts)
            found |= {one.key: one for one in doubted if entries[one.key] == 1}
        available = [one for key, one in found.items() if key not in closed]
        worst = heapq.nlargest(request.count, available, key=lambda one: one.doubt)
        in_table = source.texts.at([one.row for one in worst if not one.text]) if source else {}
        picks = [
            Pick(
                one.text or in_table[one.row],
                "mislabeled",
                rows.get(one.key) if one.text else one.row,
                given=one.given,
                scores=one.scores,
            )
            for one in worst
        ]
        return Picks(picks, len(available), "The model contradicts no label that is unchecked.")

    return await run_in_threadpool(pick)


def _own_labels(
    embedder: Embedder, model: Labelled, source: Source | None
) -> dict[int, tuple[str, ...]]:
    """By row."""
    if not (source and source.columns):
        return {}
    reader = RowReader(source.table, source.columns, embedder.runtime.settings, partial=True)
    examples, _ = reader.read(embedder.description.task, model.classes)
    rows = zip(examples.rows, examples.truths, strict=True)
    return {row: labels_of(truth) for row, truth in rows}


def _doubted(
    embedder: Embedder,
    model: Labelled,
    part: PoolPart,
    given: Sequence[tuple[str, ...]],
    texts: Sequence[Pair | None],
) -> Iterator[_Doubted]:
    """A label of a class that the model lacks cannot be judged."""
    held_out, keys = Training.of(embedder).held_out, part.keys.tolist()
    column = {name: at for at, name in enumerate(model.classes)}
    probs = predictions(embedder.description.task, embedder.logits(part.vectors))
    targets = np.zeros(probs.shape, dtype=bool)
    for at, (key, labels) in enumerate(zip(keys, given, strict=True)):
        targets[at, [column[label] for label in labels if label in column]] = True
        if key in held_out:
            probs[at] = held_out[key]
    for at, doubt in enumerate(
        doubts(probs, torch.from_numpy(targets), model.multi_label).tolist()
    ):
        if doubt >= LEAST_DOUBT and all(label in column for label in given[at]):
            row = int(part.rows[at])
            yield _Doubted(doubt, keys[at], row, given[at], probs[at].tolist(), texts[at])
