"""Put questions to a masked model about hidden tokens."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch

from headwater_models.errors import InputError
from headwater_models.language.measures import Measures, Question, measure
from headwater_models.transformer.network import Network, Segment
from headwater_models.transformer.tokenizer import Tokenizer


@dataclass(frozen=True)
class Cloze:
    """A sequence with masks, and a question about one of them."""

    segment: Segment
    position: int
    question: Question

    def __len__(self) -> int:
        return len(self.segment)


@dataclass(frozen=True)
class ClozeReader:
    network: Network

    def __call__(self, clozes: Sequence[Cloze]) -> list[Measures]:
        # A text's several masks, and targets of one length, ask about the same sequence.
        askers = defaultdict(list)
        for index, cloze in enumerate(clozes):
            askers[tuple(cloze.segment.ids), tuple(cloze.segment.types or ())].append(index)
        segments = [
            replace(clozes[group[0]].segment, rows=[clozes[index].position for index in group])
            for group in askers.values()
        ]
        order = [index for group in askers.values() for index in group]
        states = torch.cat(self.network.hidden(segments))
        questions = [clozes[index].question for index in order]
        answers = measure(states, self.network.logits, self.network.geometry.vocabulary, questions)
        placed = dict(zip(order, answers, strict=True))
        return [placed[index] for index in range(len(clozes))]


def mask_id(tokenizer: Tokenizer) -> int:
    if tokenizer.mask_id is None:
        raise InputError(
            "This model's tokenizer has no mask token. Choose another model.",
            code="wrong_model_kind",
            param="model",
        )
    return tokenizer.mask_id


def reveal(segment: Segment, position: int, target: Sequence[int]) -> Iterator[Cloze]:
    """Stretch one mask to a target's length, and uncover it from the left: the chain rule."""
    before, after = segment.ids[:position], segment.ids[position + 1 :]
    types = segment.types
    if types is not None:
        types = [*types[:position], *[types[position]] * len(target), *types[position + 1 :]]
    for known, token in enumerate(target):
        hidden = [segment.ids[position]] * (len(target) - known)
        ids = [*before, *target[:known], *hidden, *after]
        yield Cloze(Segment(ids, types), position + known, Question([token]))
