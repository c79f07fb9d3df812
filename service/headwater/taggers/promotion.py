"""Compares a new version of a tagger with the live one."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from headwater.engine.kind import Decision
from headwater.errors import ModelUnavailableError
from headwater.storage.catalog import Catalog
from headwater.storage.model_version import ModelVersion
from headwater.tables.table import quoted
from headwater_models.tagger import comparison
from headwater_models.tagger.model import Tagger, stored_labels
from headwater_models.tagger.scores import Answered
from headwater_models.tagger.spans import TaggedText
from headwater_models.tagger.splits import SeenKeys, read_held_texts


@dataclass(frozen=True)
class NewVersion:
    tagger: Tagger
    labels: list[str]
    keys: SeenKeys
    dev: list[Answered]
    test: list[Answered]
    device: str
    heartbeat: Callable[[], None]


def compare(new: NewVersion, catalog: Catalog, live_folder: Path) -> Decision:
    """On the held-out rows of both, so that a model of new rows cannot win by forgetting the old.

    An imported model is taken to have seen none of the rows.
    """
    seen, held = SeenKeys.read(live_folder), read_held_texts(live_folder)
    known = new.keys.trained | new.keys.held
    earlier = [example for example in held if example.key not in known]

    def answers(tagger: Tagger, examples: list[TaggedText]) -> list[Answered]:
        return answered(tagger, examples, lambda _: new.heartbeat())

    def unseen(rows: list[Answered]) -> list[Answered]:
        distinct = {row.example.key: row for row in rows}
        return [row for key, row in distinct.items() if key not in seen.trained]

    own = unseen(new.dev)
    if sum(len(row.example.spans) for row in own) < comparison.LEAST_SPANS:
        own = unseen(new.dev + new.test)
    ours = own + answers(new.tagger, earlier)
    theirs = answers(Tagger.load(live_folder, new.device), [row.example for row in ours])
    details = asdict(comparison.compare(ours, theirs, len(earlier)))
    promoted, reason = details.pop("no_worse"), details.pop("reason")
    was_erased = bool(seen.held) and not held
    if promoted and was_erased and _replaces_rows(new.keys, seen):
        promoted = False
        reason = (
            "Its data are fewer than the live version's and lack most of them, and those have "
            "been deleted, so it cannot be shown to tag them as well. Add the earlier rows."
        )
    return Decision(promoted, reason, details)


def answered(
    tagger: Tagger, examples: list[TaggedText], report: Callable[[float], None]
) -> list[Answered]:
    predicted = tagger.predict([example.text for example in examples], report)
    return list(map(Answered, examples, predicted))


def lost_labels(new: NewVersion, catalog: Catalog, live: ModelVersion) -> str | None:
    """A reason to stay back, if the new version lacks some of the live one's labels."""
    try:
        labels = live.record.get("labels") or stored_labels(catalog.folder(live))
    except ModelUnavailableError:
        return None
    lost = sorted(set(labels) - set(new.labels))
    return f"It lacks {len(lost):,} of the live version's labels: {quoted(lost)}." if lost else None


def _replaces_rows(new: SeenKeys, live: SeenKeys) -> bool:
    return len(new.trained) < len(live.trained) > 2 * len(live.trained & new.trained)
