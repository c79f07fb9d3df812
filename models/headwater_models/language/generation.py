"""Generate text a token at a time, many sequences in each pass through the model."""

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from headwater_models.language.causal import CausalModel, Past
from headwater_models.language.lexicon import Lexicon
from headwater_models.language.measures import Question
from headwater_models.language.queries import Query, read
from headwater_models.language.sampling import Floats, Sampler, best_ids


class Transcript:
    """Turns tokens' bytes into text, holding back part of a character or of a stop string."""

    def __init__(self, stops: Sequence[str] = ()) -> None:
        self._stops = [stop for stop in stops if stop]
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._held = ""
        self.length = 0
        """The whole characters so far, held or not."""
        self.stopped = False

    def add(self, piece: bytes, *, final: bool = False) -> str:
        """The text that is now certain to be part of the result."""
        new = self._decoder.decode(piece, final)
        self.length += len(new)
        text = self._held + new
        if found := [text.index(stop) for stop in self._stops if stop in text]:
            self.stopped = True
            return text[: min(found)]
        safe = 0
        while safe < len(text) and (final or not self._begins_stop(text[safe:])):
            safe += 1
        self._held = text[safe:]
        return text[:safe]

    def _begins_stop(self, text: str) -> bool:
        return any(stop.startswith(text) for stop in self._stops)


@dataclass(frozen=True)
class Step:
    """One token that was drawn. The log-probabilities are the model's own."""

    id: int
    logprob: float
    top: dict[int, float]
    offset: int
    text: str
    finish: Literal["stop", "length"] | None


@dataclass
class Generation:
    """One sequence being generated. It shares its prompt's past until it first reads a token."""

    past: Past
    lexicon: Lexicon
    sampler: Sampler
    transcript: Transcript
    ends: frozenset[int]
    remaining: int
    top: int = 0
    _unread: int = -1
    _shared: bool = True

    def draw(self, logprobs: Floats) -> Step:
        token = self._unread = self.sampler.draw(logprobs)
        self.remaining -= 1
        ended = token in self.ends
        offset = self.transcript.length
        piece = b"" if ended else self.lexicon.pieces[token]
        text = self.transcript.add(piece, final=ended or not self.remaining)
        stopped = ended or self.transcript.stopped
        top = {best: float(logprobs[best]) for best in best_ids(logprobs, self.top).tolist()}
        finish: Literal["stop", "length"] = "stop" if stopped else "length"
        over = stopped or not self.remaining
        return Step(token, float(logprobs[token]), top, offset, text, finish if over else None)

    def reading(self) -> Query:
        if self._shared:
            self.past, self._shared = self.past.fork(), False
        return Query([self._unread], Question(last=True), self.past)


def advance(model: CausalModel, generations: Sequence[Generation]) -> list[Step]:
    """Read each generation's last token, and draw its next."""
    answers = read(model, [generation.reading() for generation in generations])
    return [each.draw(answer.last) for each, answer in zip(generations, answers, strict=True)]
