"""Reduce a model's distributions to the few numbers asked for, a slice of rows at a time.

A row of GPT-2's distribution is 200 kB, so all the rows of a text are never held at once.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from headwater_models.language.sampling import BITS_PER_NAT, Floats, Integers, Shaping

# Enough rows for a fast product with the head, yet under the 32 MB past which every allocation
# is mapped and faulted in afresh.
SLICE_NUMBERS = 7_000_000
# The passes over a block of this many logits run in the processor's cache.
BLOCK_NUMBERS = 250_000


@dataclass(frozen=True)
class Question:
    """What to keep of some consecutive distributions: one for each target, then `last`."""

    targets: Sequence[int] = ()
    """The token that did occur, in each row."""
    last: bool = False
    """One more row, which has no target and is kept whole."""
    spread: bool = False
    """Also each target's rank, and its row's entropy."""
    top: int = 0
    """Also this many of the likeliest tokens in each target's row."""
    named: Sequence[int] = ()
    """Also these tokens' log-probabilities in each target's row."""
    among: Tensor | None = None
    """(vocabulary,) ones and zeros: also the log of each row's mass on these tokens."""
    shaping: Shaping = field(default_factory=Shaping)

    @property
    def rows(self) -> int:
        return len(self.targets) + self.last

    def part(self, start: int, stop: int) -> Self:
        """The same question about rows `start` to `stop`."""
        last = self.last and start < self.rows <= stop
        return replace(self, targets=self.targets[start:stop], last=last)


@dataclass(frozen=True)
class Measures:
    """One entry for each target. What was not asked for, or has not been measured, is NaN."""

    logprob: Floats
    entropy_bits: Floats
    rank: Floats
    among: Floats
    top_ids: Integers  # (targets, top)
    top_logprobs: Floats  # (targets, top)
    named: Floats  # (targets, named)
    last: Floats  # (vocabulary,), or empty

    @classmethod
    def blank(cls, targets: int, top: int = 0, named: int = 0) -> Self:
        logprob, entropy_bits, rank, among = np.full((4, targets), np.nan, np.float32)
        top_ids = np.zeros((targets, top), np.int64)
        best, chosen = (np.full((targets, width), np.nan, np.float32) for width in (top, named))
        return cls(logprob, entropy_bits, rank, among, top_ids, best, chosen, logprob[:0])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def put(self, first: int, part: Self) -> None:
        """Fill in the entries from `first` on."""
        for whole, values in zip(vars(self).values(), vars(part).values(), strict=True):
            whole[first : first + len(values)] = values


def measure(
    states: Tensor, logits: Callable[[Tensor], Tensor], width: int, questions: Sequence[Question]
) -> list[Measures]:
    """Answer questions whose rows lie one after another in `states`."""
    slices = _slices(states, logits, width)
    pending = states[:0]
    block = max(1, BLOCK_NUMBERS // width)
    answers = []
    for question in questions:
        top = min(question.top, width)
        answer = Measures.blank(len(question.targets), top, len(question.named))
        done = 0
        while done < question.rows:
            if not len(pending):
                pending = next(slices)
            count = min(block, len(pending), question.rows - done)
            logprobs = _normalized(pending[:count], question.shaping)
            pending = pending[count:]
            if targets := question.targets[done : done + count]:
                _record(answer, done, logprobs[: len(targets)], targets, question)
            if len(targets) < count:
                answer = replace(answer, last=logprobs[-1].numpy().copy())
            done += count
        answers.append(answer)
    return answers


def _slices(states: Tensor, logits: Callable[[Tensor], Tensor], width: int) -> Iterator[Tensor]:
    # A multiple of 16 rows, which the tuned linear layers need not pad.
    for rows in states.split(max(1, SLICE_NUMBERS // width // 16) * 16):
        yield logits(rows).cpu()


def _normalized(logits: Tensor, shaping: Shaping) -> Tensor:
    logprobs = logits.log_softmax(-1, dtype=torch.float32)
    if shaping == Shaping():
        return logprobs
    return torch.from_numpy(np.stack([shaping(row) for row in logprobs.numpy()]))


def _record(
    answer: Measures, first: int, logprobs: Tensor, targets: Sequence[int], question: Question
) -> None:
    rows = slice(first, first + len(targets))
    chosen = logprobs.gather(1, torch.tensor(targets)[:, None])
    answer.logprob[rows] = chosen[:, 0].numpy()
    if top := answer.top_ids.shape[1]:
        best = logprobs.max(1, keepdim=True) if top == 1 else logprobs.topk(top)
        answer.top_logprobs[rows], answer.top_ids[rows] = (part.numpy() for part in best)
    if question.named:
        answer.named[rows] = logprobs[:, list(question.named)].numpy()
    if not question.spread and question.among is None:
        return
    probs = logprobs.exp()
    if question.among is not None:
        answer.among[rows] = (probs @ question.among).log().numpy()
    if question.spread:
        nats = probs.mul_(logprobs).nansum(1).abs()  # an impossible token gives 0 × -inf
        answer.entropy_bits[rows] = nats.numpy() * BITS_PER_NAT
        # Counting in floats is several times faster than counting booleans.
        answer.rank[rows] = torch.gt(logprobs, chosen, out=probs).sum(1).numpy() + 1
