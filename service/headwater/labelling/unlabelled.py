"""Picks texts that have no label, from a data set or from recorded traffic."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from starlette.concurrency import run_in_threadpool

from headwater.errors import InvalidError
from headwater.labelling.classes import Labelled
from headwater.labelling.picks import Pick, Picks
from headwater.labelling.progress import Progress
from headwater.labelling.sources import Source
from headwater.labelling.vectors import Embedder
from headwater.monitoring.settings import read_monitored
from headwater.monitoring.texts import kept_texts
from headwater.schemas.labelling import Reason, SuggestionRequest
from headwater.schemas.monitoring import KeptText
from headwater.storage.database import Database
from headwater.storage.pools import PoolPart
from headwater_models.labelling.clusters import representatives
from headwater_models.labelling.selection import Texts, Wanted, choose, lots

LATEST_TEXTS = 5000
UNFAMILIAR_TEXTS = 1000
TRAFFIC_CHARACTERS = 500_000  # for each of those two, so that long texts are embedded soon
_ALL_DONE = "Every text has a label, was skipped, or is with another labeller."


def from_dataset(
    embedder: Embedder, model: Labelled, request: SuggestionRequest, source: Source
) -> Picks:
    """The pool must be embedded. Blocks."""
    own = source.label_cells()
    cells = own["cell"].unique()
    if source.columns and model.multi_label:
        cells = cells.str.split(source.columns.label_separator).explode().str.strip_chars()
    own_classes = cells.filter(cells.is_in(model.classes)).to_list()
    own_keys = source.keys_of(embedder, own["row"].to_numpy())
    progress = Progress.of(embedder, model, request, own_keys, own_classes)
    open_keys = []

    def open_texts() -> Iterator[Texts]:
        for part in embedder.stored_parts(source.texts):
            open_keys.append((kept := part.take(progress.open_positions(part.keys))).keys)
            yield embedder.scored(kept)

    examples = progress.examples(embedder.stored_parts(source.texts))
    chosen = choose(open_texts(), progress.wanted, examples)
    texts = source.texts.at([row for row, _ in chosen])
    advice = " `label_column: null` ignores the data set's own labels." * bool(len(own))
    picks = [Pick(texts[row], reason, row) for row, reason in chosen]
    return Picks(picks, len(np.unique(np.concatenate(open_keys))), _ALL_DONE + advice)


async def from_traffic(embedder: Embedder, model: Labelled, request: SuggestionRequest) -> Picks:
    database = embedder.runtime.storage.database
    kept, latest = await run_in_threadpool(_traffic, database, model)
    part = await embedder.embed_recent([(one.text, one.text_pair) for one in kept])

    def pick() -> Picks:
        progress = Progress.of(embedder, model, request)
        first = np.sort(np.unique(part.keys, return_index=True)[1])
        available = part.take(first[progress.open_positions(part.keys[first])])
        chosen = _traffic_rows(
            embedder, progress.wanted, available, progress.examples([part]), kept, latest
        )
        picks = [
            Pick((kept[at].text, kept[at].text_pair), reason, None, kept[at].prediction_id)
            for at, reason in chosen
        ]
        return Picks(picks, len(available.rows), _ALL_DONE)

    return await run_in_threadpool(pick)


def _traffic_rows(
    embedder: Embedder,
    wanted: Wanted,
    part: PoolPart,
    examples: torch.Tensor | None,
    kept: list[KeptText],
    latest: int,
) -> list[tuple[int, Reason]]:
    """Up to half are unlike the training texts, since the model is often wrongly sure of those."""
    is_latest = part.rows < latest
    is_unfamiliar = np.array([bool(kept[at].unfamiliar) for at in part.rows], dtype=bool)
    is_unfamiliar &= (lots(part.keys) >= wanted.random_share) | ~is_latest
    unfamiliar = part.take(np.flatnonzero(is_unfamiliar))
    others = part.take(np.flatnonzero(is_latest & ~is_unfamiliar))
    half = (wanted.count - len(wanted.random_places) + 1) // 2
    vectors = torch.nn.functional.normalize(torch.from_numpy(unfamiliar.vectors), dim=1)
    positions = representatives(vectors, max(half, wanted.count - len(others.rows))).tolist()
    chosen: list[tuple[int, Reason]] = [
        (int(unfamiliar.rows[at]), "unfamiliar") for at in positions
    ]
    rest = replace(wanted, count=wanted.count - len(chosen))
    return [*chosen, *choose([embedder.scored(others)], rest, examples)]


def _traffic(database: Database, model: Labelled) -> tuple[list[KeptText], int]:
    """The latest kept texts, then the latest unfamiliar ones; and the number of the former."""

    def usable(texts: list[KeptText]) -> list[KeptText]:
        texts = [one for one in texts if one.text.strip() and (one.text_pair or "x").strip()]
        texts = [one for one in texts if model.pairs in (None, one.text_pair is not None)]
        totals = np.cumsum([len(one.text) + len(one.text_pair or "") for one in texts])
        return texts[: np.searchsorted(totals, TRAFFIC_CHARACTERS) + 1]

    if latest := usable(kept_texts(database, model.name, LATEST_TEXTS)):
        unfamiliar = usable(kept_texts(database, model.name, UNFAMILIAR_TEXTS, "unfamiliar"))
        return [*latest, *unfamiliar], len(latest)
    monitored = read_monitored(database, model.name)
    cause = "has classified no text since `keep_text` was set, or its texts have expired"
    if not (monitored and monitored.settings.keep_text):
        cause = f"keeps no texts. Set `keep_text` with PUT /v1/models/{model.name}/monitoring"
    raise InvalidError(f"Model {model.name!r} {cause}.", code="empty_pool", param="traffic")
