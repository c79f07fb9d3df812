"""Runs a causal model on a batch of sequences and scores their last positions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from headwater_models.language.causal import CausalModel, Past
from headwater_models.language.logprobs import LogprobParams, TokenScores, score_tokens


@dataclass(frozen=True)
class CausalInput:
    """Tokens to run, and what to compute at their last `params.rows` positions."""

    ids: Sequence[int]
    params: LogprobParams
    past: Past | None = None
    shared: int = 0
    """The length of `past` if other inputs share it, in which case it is forked before use."""

    @property
    def cost(self) -> int:
        """In tokens. In a small model, a row of logits costs about half a token's forward pass."""
        return len(self.ids) + self.params.rows // 2 + self.shared // 8

    def writable_past(self) -> Past | None:
        return self.past.fork() if self.shared and self.past is not None else self.past

    def chunks(self, size: int, past: Past) -> Iterator["CausalInput"]:
        """Chunked prefill: inputs of at most `size` tokens, to be run in order through `past`."""
        unscored = len(self.ids) - self.params.rows
        count = -(-len(self.ids) // size)
        for index in range(count):
            start, stop = index * len(self.ids) // count, (index + 1) * len(self.ids) // count
            params = self.params.part(max(0, start - unscored), max(0, stop - unscored))
            yield CausalInput(self.ids[start:stop], params, past)


def run_causal(model: CausalModel, items: Sequence[CausalInput]) -> list[TokenScores]:
    all_params = [item.params for item in items]
    states = model.forward(
        [item.ids for item in items],
        [item.writable_past() for item in items],
        [params.rows for params in all_params],
    )
    return score_tokens(states, model.logits, model.vocabulary_size, all_params)
