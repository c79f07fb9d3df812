"""Generates text one token at a time, with many sequences in each forward pass."""

import codecs
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Literal

import torch

from headwater_models.language.causal import CausalModel, Past
from headwater_models.language.sampling import Floats, Sampler, best_ids
from headwater_models.language.token_table import TokenTable
from headwater_models.transformer.cache import KeyValueCache

Finish = Literal["stop", "length"] | None


class Detokenizer:
    """Decodes tokens incrementally, holding back a partial character or stop string."""

    def __init__(self, stops: Sequence[str] = ()) -> None:
        self._stops = [stop for stop in stops if stop]
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._held = ""
        self.length = 0
        """The characters decoded so far, including those held back."""
        self.stopped = False

    def add(self, piece: bytes, *, final: bool = False) -> str:
        """Add a token's bytes, and return the text that can now be sent."""
        new = self._decoder.decode(piece, final)
        self.length += len(new)
        text = self._held + new
        if found := [text.index(stop) for stop in self._stops if stop in text]:
            self.stopped = True
            return text[: min(found)]
        tails = enumerate(text[at:] for at in range(len(text)))
        partial = (at for at, tail in tails if any(stop.startswith(tail) for stop in self._stops))
        safe = len(text) if final else next(partial, len(text))
        self._held = text[safe:]
        return text[:safe]


class StopStrings:
    """A model's own stop strings. As in transformers, one may begin in the prompt, and the token
    that completes it is kept whole."""

    def __init__(self, stops: Sequence[bytes] = (), prompt: bytes = b"") -> None:
        self._stops = stops
        self._longest = max(map(len, stops), default=1)
        self._tail = prompt[-self._longest :]

    def completed_by(self, piece: bytes) -> bool:
        text, old = self._tail + piece, len(self._tail)
        self._tail = text[-self._longest :]
        return any(stop in text[max(0, old - len(stop) + 1) :] for stop in self._stops)


@dataclass(frozen=True)
class Step:
    """One sampled token. The log-probabilities are taken before any sampling option applies."""

    id: int
    logprob: float
    top: dict[int, float]
    offset: int
    text: str
    finish: Finish


@dataclass
class Generation:
    """One sequence being generated. It forks the prompt's past on its first forward pass."""

    past: Past
    token_table: TokenTable
    sampler: Sampler
    detokenizer: Detokenizer
    ends: frozenset[int]
    remaining: int
    top: int = 0
    stop_strings: StopStrings = field(default_factory=StopStrings)
    last_token: int = -1
    _shared: bool = True

    def draw(self, logprobs: Floats) -> Step:
        token = self.last_token = self.sampler.draw(logprobs)
        self.remaining -= 1
        ended = token in self.ends
        offset = self.detokenizer.length
        silent = ended and token in self.token_table.special_ids  # an end token such as "." is text
        piece = b"" if silent else self.token_table.pieces[token]
        ended |= self.stop_strings.completed_by(piece)
        text = self.detokenizer.add(piece, final=ended or not self.remaining)
        stopped = ended or self.detokenizer.stopped
        top = {best: float(logprobs[best]) for best in best_ids(logprobs, self.top).tolist()}
        finish: Finish = "stop" if stopped else None if self.remaining else "length"
        return Step(token, float(logprobs[token]), top, offset, text, finish)

    def own_past(self) -> Past:
        if self._shared:
            self.past, self._shared = self.past.fork(), False
            if isinstance(self.past, KeyValueCache):
                self.past.growing = True
        return self.past


def advance(model: CausalModel, generations: Sequence[Generation]) -> list[Step]:
    """Run one decoding step: feed each generation its last token, and sample the next."""
    tokens = [[generation.last_token] for generation in generations]
    pasts = [generation.own_past() for generation in generations]
    # A lone stream's operators are so small that autograd's records of views take a tenth of their
    # time. The buffer that it fills in this mode is only read if other streams join it.
    alone = len(pasts) == 1 and isinstance(pasts[0], KeyValueCache)
    with torch.inference_mode() if alone else nullcontext():
        states = model.forward(tokens, pasts, [1] * len(tokens))
    logprobs = model.logits(states).log_softmax(-1).cpu().numpy()
    return [each.draw(row) for each, row in zip(generations, logprobs, strict=True)]
