"""A version's split and held-out scores, stored for retraining and promotion."""

import json
from functools import cached_property
from pathlib import Path
from typing import Self

from headwater_models.classifier.data.examples import Examples, Pair, Truth
from headwater_models.classifier.data.splits import Role
from headwater_models.classifier.description import PRIVATE, PROBE
from headwater_models.classifier.options import Options
from headwater_models.classifier.recipes.calibration import Calibrated
from headwater_models.records import Result
from headwater_models.transformer.kinds import Task

FILE = f"{PRIVATE}/rows.json"
HELD_ROWS = 5000
PROBE_ROWS = 256

Scheme = tuple[int, float | None, float | None]


def scheme(options: Options) -> Scheme:
    return options.seed, options.dev_fraction, options.test_fraction


class HeldRow(Result):
    text: Pair
    truth: Truth
    scores: list[float]
    """From a model that had not trained on the row: this version, or that of its fold."""


class SplitRecord(Result):
    task: Task
    scheme: Scheme | None
    """The options that drew the split. Null for folds and for a split of the user's own."""
    fingerprints: dict[Role, list[int]]
    held: list[HeldRow]

    @classmethod
    def of(cls, calibrated: Calibrated, *, own_split: bool, test_dataset: bool) -> Self:
        problem, dev = calibrated.problem, calibrated.dev_examples
        split, prints = problem.split, problem.examples.fingerprints
        roles: dict[Role, list[int]] = {"train": split.train, "dev": split.dev}
        roles["test"] = [] if test_dataset else split.test
        # By fingerprint, so that two versions keep the same sample of the same rows.
        kept = sorted(range(len(dev)), key=dev.fingerprints.__getitem__)[:HELD_ROWS]
        scores = calibrated.dev.scores
        return cls(
            task=dev.task,
            scheme=None if own_split or split.folds else scheme(problem.options),
            fingerprints={
                role: sorted({prints[at] for at in rows}) for role, rows in roles.items()
            },
            held=[
                HeldRow(text=dev.texts[at], truth=dev.truths[at], scores=scores[at].tolist())
                for at in kept
            ],
        )

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """None for a classifier that was not trained here."""
        file = folder / FILE
        return cls.model_validate_json(file.read_bytes()) if file.exists() else None

    def write(self, folder: Path) -> None:
        (folder / PRIVATE).mkdir(exist_ok=True)
        (folder / FILE).write_text(self.model_dump_json(), encoding="utf-8")
        (folder / PROBE).write_text(json.dumps([row.text for row in self.held[:PROBE_ROWS]]))

    @cached_property
    def examples(self) -> Examples:
        texts, truths = [row.text for row in self.held], [row.truth for row in self.held]
        return Examples(self.task, texts, truths, [0] * len(texts))

    def roles(self, options: Options) -> dict[int, Role]:
        """The roles that a new version keeps, unless it was asked for another split."""
        if self.scheme != scheme(options):
            return {}
        return {text: role for role, texts in self.fingerprints.items() for text in texts}
