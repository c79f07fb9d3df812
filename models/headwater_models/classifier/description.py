"""The fields of a stored classifier's model card. Imports no torch."""

from pathlib import Path
from typing import Literal

from headwater_models.card import read_card, write_card
from headwater_models.records import Result
from headwater_models.transformer.kinds import Task

ARCHITECTURE = "classifier"
# Files that quote or fingerprint users' rows go in this subfolder, which downloads leave out.
PRIVATE = "private"
TEXTS = f"{PRIVATE}/texts"  # the files that quote rows, which are deleted with their data set
PROBE = f"{TEXTS}/probe.json"

Body = Literal["transformer", "mlp", "cnn"]


def text_file(folder: Path, name: str) -> Path | None:
    """The file of this name under `TEXTS`, or where 0.1.x kept it. None if it has been deleted."""
    places = folder / name, folder / PRIVATE / Path(name).name
    return next((file for file in places if file.exists()), None)


class BaseVersion(Result):
    """The pretrained model that training began from."""

    name: str
    version: int
    source: str
    """A hub id, a folder, or a stored version."""
    revision: str | None = None


class OffTopicRule(Result):
    """A text is off topic if `similarity + prob_weight * top probability < threshold`."""

    threshold: float
    prob_weight: float


class TargetRule(Result):
    """The label is given exactly where its probability reaches the threshold."""

    label: str
    threshold: float


class Thresholds(Result):
    abstain_below: float | None = None
    off_topic: OffTopicRule | None = None
    target: TargetRule | None = None


class FastRule(Result):
    """The fast stage answers a text whose best label leads the second by `margin` or more, and
    whose familiarity is at least `familiarity`."""

    margin: float
    familiarity: float
    temperature: float
    """Divides the stage's scores, to make them calibrated logits."""
    encoder_temperature: float
    """Divides the head's logits for the texts that the stage passes on, which are the hard ones."""
    encoder_alone: Thresholds = Thresholds()
    """The version's thresholds when the encoder answers every text."""


class Description(Result):
    task: Task
    labels: tuple[str, ...]
    """In the order of the head's outputs. Empty for a numeric target."""
    pairs: bool = False
    """Whether every input has a `text_pair`."""
    body: Body = "transformer"
    encoder: BaseVersion | None = None
    """The frozen encoder under this head, or null when the folder holds its own."""
    pooling: Literal["mean", "cls"] = "mean"
    max_tokens: int | None = None
    """The length of a window, special tokens included."""
    lowercase: bool = False
    """Whether the transformer's tokenizer is made to lowercase, as the base asks."""
    abstain_below: float | None = None
    label_threshold: float = 0.5
    """The probability at which a multi-label model gives a label."""
    off_topic: OffTopicRule | None = None
    target: TargetRule | None = None
    offset: float = 0.0
    """Added in float64 to a numeric head's output, if its values are too far from 0 for fp32."""
    fast: FastRule | None = None
    """With a fast stage, the thresholds above are those of the two stages together."""

    @property
    def safeguarded(self) -> bool:
        return bool(self.off_topic or self.target)

    def without_fast_stage(self) -> "Description":
        if not self.fast:
            return self
        return self.model_copy(update=dict(self.fast.encoder_alone, fast=None))

    def write(self, folder: Path) -> None:
        write_card(folder, ARCHITECTURE, **self.model_dump(mode="json"))

    @classmethod
    def read(cls, folder: Path) -> "Description":
        return cls.model_validate(read_card(folder))
