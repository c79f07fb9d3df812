"""The texts that were chosen, before the model's guesses are added."""

from dataclasses import dataclass

from headwater.schemas.labelling import Reason
from headwater.schemas.text import Pair


@dataclass(frozen=True)
class Pick:
    text: Pair
    reason: Reason
    row: int | None = None
    prediction_id: str | None = None
    given: tuple[str, ...] | None = None
    scores: list[float] | None = None
    """Probabilities to show in place of the model's own, which has trained on the text."""


@dataclass(frozen=True)
class Picks:
    picks: list[Pick]
    remaining: int
    if_none: str
    """What to say if there is no pick."""
