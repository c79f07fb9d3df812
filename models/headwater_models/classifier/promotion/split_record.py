"""A version's split and held-out scores, stored for retraining, promotion and evaluation.

The record holds only hashes of texts. The held-out texts are in a file of their own, which is
deleted with their data set. The texts of stored labels are not kept: they can be deleted singly.
"""

import json
import shutil
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from pydantic import Field

from headwater_models.classifier.data.class_sizes import class_sizes, rare_classes
from headwater_models.classifier.data.examples import (
    NO_ROW,
    Examples,
    Pair,
    Truth,
    fingerprint,
    labels_of,
)
from headwater_models.classifier.data.splits import Role
from headwater_models.classifier.description import PRIVATE, PROBE, TEXTS
from headwater_models.classifier.options import Options
from headwater_models.duplicates import copy_key
from headwater_models.records import Result
from headwater_models.transformer.kinds import Task

if TYPE_CHECKING:
    from headwater_models.classifier.recipes.calibration import Calibrated

FILE = f"{PRIVATE}/rows.json"
HELD_TEXTS = f"{TEXTS}/held.json"
HELD_ROWS = 5000
HELD_RARE_ROWS = 100
PROBE_ROWS = 256

Scheme = tuple[int, float | None, float | None]


def scheme(options: Options) -> Scheme:
    return options.seed, options.dev_fraction, options.test_fraction


def held_sample(examples: Examples) -> list[int]:
    """The positions of about `HELD_ROWS` examples at most, with more of each rare class.

    They are chosen by fingerprint, so that two versions keep the same sample of the same rows.
    """
    order = sorted(range(len(examples)), key=examples.fingerprints.__getitem__)
    kept, wanted = [], dict.fromkeys(rare_classes(class_sizes(examples)), HELD_RARE_ROWS)
    for place, at in enumerate(order):
        rare = [label for label in labels_of(examples.truths[at]) if wanted.get(label)]
        if place < HELD_ROWS or rare:
            kept.append(at)
            wanted |= {label: wanted[label] - 1 for label in rare}
    return kept


class HeldText(Result):
    text: Pair
    truth: Truth
    scores: list[float]
    """From a model that had not trained on the row: this version, or that of its fold."""


class HeldScores(Result):
    """A `HeldText` without its text."""

    fingerprint: int
    key: int
    scores: list[float]

    @classmethod
    def of(cls, row: HeldText) -> Self:
        return cls(fingerprint=fingerprint(row.text), key=copy_key(row.text), scores=row.scores)


class SplitRecord(Result):
    task: Task
    scheme: Scheme | None
    """The options that drew the split. Null for folds and for a split of the user's own."""
    fingerprints: dict[Role, list[int]]
    trained_keys: list[int] | None = None
    """The `copy_key` of each training text. Null from 0.1.x, whose splits parted near copies."""
    base_sample: list[int] = []
    """The fingerprints of the texts on which `base: auto` chose this base."""
    scored: list[HeldScores] = []
    """In the order of `held`, and then those of stored labels."""
    held: list[HeldText] = Field([], exclude=True)
    """Empty once the data set has been deleted. Releases 0.1.x kept these in the record."""
    erased: bool = Field(False, exclude=True)
    """Whether the data set has been deleted."""

    @classmethod
    def of(cls, calibrated: "Calibrated", *, own_split: bool, test_dataset: bool) -> Self:
        problem, dev = calibrated.problem, calibrated.dev_examples
        split, examples = problem.split, problem.examples
        roles: dict[Role, list[int]] = {"train": split.train, "dev": split.dev}
        roles["test"] = [] if test_dataset else split.test
        scores = calibrated.dev.scores if calibrated.dev else np.empty(0)
        kept = sorted(held_sample(dev), key=lambda at: dev.rows[at] == NO_ROW)
        held = [
            HeldText(text=dev.texts[at], truth=dev.truths[at], scores=scores[at].tolist())
            for at in kept
        ]
        return cls(
            task=dev.task,
            scheme=None if own_split or split.folds else scheme(problem.options),
            fingerprints={
                role: sorted({examples.fingerprints[at] for at in rows})
                for role, rows in roles.items()
            },
            trained_keys=sorted({examples.keys[at] for at in split.train}),
            base_sample=sorted({examples.fingerprints[at] for at in problem.base_sample}),
            scored=list(map(HeldScores.of, held)),
            held=held[: sum(dev.rows[at] != NO_ROW for at in kept)],
        )

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """None for a classifier that was not trained here."""
        if not (folder / FILE).exists():
            return None
        record = cls.model_validate_json((folder / FILE).read_bytes())
        if record.held:
            return record.model_copy(update={"scored": list(map(HeldScores.of, record.held))})
        if (folder / HELD_TEXTS).exists():
            rows = zip(json.loads((folder / HELD_TEXTS).read_bytes()), record.scored, strict=False)
            held = [HeldText(**row, scores=scored.scores) for row, scored in rows]
            return record.model_copy(update={"held": held})
        return record.model_copy(update={"erased": True})

    def write(self, folder: Path) -> None:
        (folder / TEXTS).mkdir(parents=True, exist_ok=True)
        (folder / FILE).write_text(self.model_dump_json(), encoding="utf-8")
        texts = [{"text": row.text, "truth": row.truth} for row in self.held]
        (folder / HELD_TEXTS).write_text(json.dumps(texts))
        (folder / PROBE).write_text(json.dumps([row.text for row in self.held[:PROBE_ROWS]]))

    def with_texts(self, labels: Examples) -> Self:
        """The record in which `held` also has those of its rows that are among these labels."""
        scores = {row.fingerprint: row.scores for row in self.scored[len(self.held) :]}
        rows = zip(labels.texts, labels.truths, labels.fingerprints, strict=True)
        found = [
            HeldText(text=text, truth=truth, scores=scores[key])
            for text, truth, key in rows
            if key in scores
        ]
        return self.model_copy(update={"held": self.held + found})

    @cached_property
    def examples(self) -> Examples:
        texts, truths = [row.text for row in self.held], [row.truth for row in self.held]
        return Examples(self.task, texts, truths, [0] * len(texts))

    def trained_on(self, examples: Examples) -> list[bool]:
        """For each example, whether this version trained on its text or on a copy of it."""
        fingerprints = set(self.fingerprints["train"])
        keys = {row.key for row in self.scored if row.fingerprint in fingerprints}
        keys.update(self.trained_keys or ())
        pairs = zip(examples.fingerprints, examples.keys, strict=True)
        return [text in fingerprints or key in keys for text, key in pairs]

    def roles(self, options: Options) -> dict[int, Role]:
        """The roles that a new version keeps, unless it was asked for another split."""
        if self.scheme != scheme(options):
            return {}
        return {text: role for role, texts in self.fingerprints.items() for text in texts}

    def scorable(self) -> dict[int, bool]:
        """For each of its texts' fingerprints, whether it can score that text as unseen."""
        parts = self.fingerprints.items()
        scorable = {text: role != "train" for role, texts in parts for text in texts}
        return scorable | {row.fingerprint: True for row in self.scored}


def erase_texts(folder: Path) -> None:
    """Remove every quoted row from a version's folder. Hashes and held-out scores stay."""
    if record := SplitRecord.read(folder):
        (folder / FILE).write_text(record.model_dump_json(), encoding="utf-8")
    shutil.rmtree(folder / TEXTS, ignore_errors=True)
    for name in ("probe.json", "mislabeled.json"):  # where 0.1.x kept them
        (folder / PRIVATE / name).unlink(missing_ok=True)
