"""Which rows a tagger holds out, and the record of them that each version keeps."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from headwater_models.classifier.description import PRIVATE, TEXTS
from headwater_models.duplicates import copy_groups
from headwater_models.errors import InputError
from headwater_models.records import Result
from headwater_models.tagger.options import TaggerOptions
from headwater_models.tagger.spans import TaggedText

KEYS = f"{PRIVATE}/keys.json"
HELD_TEXTS = f"{TEXTS}/held.json"
MOST_HELD = 2000
FEW_ROWS = 500

_TEXTS = TypeAdapter(list[TaggedText])


class SeenKeys(Result):
    """The `copy_key` of a version's texts. Empty for a model that was not trained here."""

    trained: frozenset[int] = frozenset()
    """With those that its base trained on."""
    held: frozenset[int] = frozenset()

    @classmethod
    def read(cls, folder: Path) -> "SeenKeys":
        file = folder / KEYS
        return cls.model_validate_json(file.read_bytes()) if file.exists() else cls()


@dataclass(frozen=True)
class Split:
    train: list[TaggedText]
    dev: list[TaggedText]
    test: list[TaggedText]


def write_record(folder: Path, split: Split, base: SeenKeys) -> SeenKeys:
    """The held-out texts are deleted with their data set. The keys stay."""
    trained = base.trained.union(example.key for example in split.train)
    keys = SeenKeys(trained=trained, held=frozenset(example.key for example in split.dev))
    (folder / TEXTS).mkdir(parents=True, exist_ok=True)
    (folder / KEYS).write_text(keys.model_dump_json())
    kept = sorted(split.dev, key=lambda example: example.key)[:MOST_HELD]
    (folder / HELD_TEXTS).write_bytes(_TEXTS.dump_json(kept))
    return keys


def read_held_texts(folder: Path) -> list[TaggedText]:
    file = folder / HELD_TEXTS
    return _TEXTS.validate_json(file.read_bytes()) if file.exists() else []


def dev_positions(
    examples: Sequence[TaggedText], options: TaggerOptions, live: SeenKeys, base: SeenKeys
) -> set[int]:
    """The rows to hold out. Near copies stay together, and each label is divided alike.

    Rows that the live version held out come first, then new ones, so that both versions can be
    scored on rows that neither trained on.
    """
    members: defaultdict[int, list[int]] = defaultdict(list)
    for at, group in enumerate(copy_groups(example.text for example in examples)):
        members[group].append(at)
    usual = 0.2 if len(members) < FEW_ROWS else min(0.1, MOST_HELD / len(members))
    fraction = options.dev_fraction or usual
    sizes = Counter(span.label for example in examples for span in example.spans)

    strata: defaultdict[str, list[list[int]]] = defaultdict(list)
    for rows in members.values():
        if base.trained.isdisjoint(examples[at].key for at in rows):
            labels = {span.label for at in rows for span in examples[at].spans}
            strata[min(labels, key=lambda one: (sizes[one], one), default="")].append(rows)

    def rank(rows: list[int]) -> bytes:
        least = min(examples[at].key for at in rows)
        return hashlib.blake2b(f"{options.seed} {least}".encode()).digest()

    held: set[int] = set()
    owed = 0.0  # carried over, so that many small strata add up to the fraction
    for _, groups in sorted(strata.items()):
        earlier, fresh, trained = (list[list[int]]() for _ in range(3))
        for rows in sorted(groups, key=rank):
            keys = {examples[at].key for at in rows}
            (trained if keys & live.trained else earlier if keys & live.held else fresh).append(
                rows
            )
        owed += fraction * len(groups)
        wanted = min(round(owed), len(groups) - 1)
        owed -= wanted
        kept = earlier[: max(wanted, round(2 * fraction * len(groups)))]
        added = [*fresh, *trained][: max(wanted - len(kept), round(fraction * len(fresh)))]
        held.update(at for rows in [*kept, *added][: len(groups) - 1] for at in rows)
    if not any(examples[at].spans for at in held):
        raise InputError(
            f"These {len(members):,} distinct texts leave no span to hold out for measuring. Add "
            "rows that are new to the base, raise `dev_fraction`, or give a `dev_dataset`.",
            code="too_few_rows",
            param="dataset",
        )
    return held
