"""Runs a masked language model and scores its masked positions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch

from headwater_models.errors import InputError
from headwater_models.language.logprobs import LogprobParams, TokenScores, score_tokens
from headwater_models.transformer.network import Network, Segment
from headwater_models.transformer.tokenizer import Tokenizer


@dataclass(frozen=True)
class MaskedInput:
    """A sequence with masks, and the position of the one to score."""

    segment: Segment
    position: int
    params: LogprobParams

    def __len__(self) -> int:
        return len(self.segment)


@dataclass(frozen=True)
class MaskedRunner:
    network: Network

    def __call__(self, masked_inputs: Sequence[MaskedInput]) -> list[TokenScores]:
        # Inputs with the same tokens share one forward pass.
        by_sequence = defaultdict(list)
        for index, masked_input in enumerate(masked_inputs):
            by_sequence[
                tuple(masked_input.segment.ids), tuple(masked_input.segment.types or ())
            ].append(index)
        segments = [
            replace(
                masked_inputs[group[0]].segment,
                rows=[masked_inputs[index].position for index in group],
            )
            for group in by_sequence.values()
        ]
        order = [index for group in by_sequence.values() for index in group]
        states = torch.cat(self.network.states(segments))
        all_params = [masked_inputs[index].params for index in order]
        results = score_tokens(
            states, self.network.logits, self.network.geometry.vocabulary, all_params
        )
        placed = dict(zip(order, results, strict=True))
        return [placed[index] for index in range(len(masked_inputs))]


def mask_id(tokenizer: Tokenizer) -> int:
    if tokenizer.mask_id is None:
        raise InputError(
            "This model's tokenizer has no mask token. Choose another model.",
            code="wrong_model_kind",
            param="model",
        )
    return tokenizer.mask_id


def unmask_left_to_right(
    segment: Segment, position: int, target: Sequence[int]
) -> Iterator[MaskedInput]:
    """Score a target of several tokens by the chain rule, unmasking one token at a time."""
    before, after = segment.ids[:position], segment.ids[position + 1 :]
    types = segment.types
    if types is not None:
        types = [*types[:position], *[types[position]] * len(target), *types[position + 1 :]]
    for known, token in enumerate(target):
        hidden = [segment.ids[position]] * (len(target) - known)
        ids = [*before, *target[:known], *hidden, *after]
        yield MaskedInput(Segment(ids, types), position + known, LogprobParams([token]))
