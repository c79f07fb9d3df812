"""Fine-tuning on pairs, with an auxiliary loss: does each token occur in the other text too?

One label a pair is too little to teach an encoder to align two texts. The auxiliary loss has a
target for every token and needs no labels. Its head is discarded after training.
"""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from headwater_models.classifier.data.examples import Pair
from headwater_models.classifier.inference.encoder import Encoder, Window
from headwater_models.classifier.recipes.tasks import Place, TaskSetup, TuningTask
from headwater_models.training.task import Group
from headwater_models.transformer.tokens import Tokens

IGNORED = -1
LONGEST_RUN = 2
OVERLAP_RATE = 3e-3  # higher than the encoder's, since this head is not pretrained


def overlaps(encoder: Encoder, texts: Sequence[Pair]) -> list[list[list[int]]]:
    """`shared_runs` for each window of each pair."""
    return [[shared_runs(tokens) for tokens in windows] for windows in encoder.tokenized(texts)]


def shared_runs(tokens: Tokens) -> list[int]:
    """For each token: 2 if the other text has it after the same token, 1 if it has it, else 0."""
    runs = [IGNORED] * len(tokens)
    sides = [[at for at, part in enumerate(tokens.parts) if part == side] for side in (0, 1)]
    for own, other in (sides, sides[::-1]):
        ids = [tokens.ids[at] for at in other]
        singles, doubles = set(ids), set(pairwise(ids))
        before = -1  # no token's id
        for at in own:
            token = tokens.ids[at]
            runs[at] = (token in singles) + ((before, token) in doubles)
            before = token
    return runs


class PairTask(TuningTask):
    def __init__(
        self,
        setup: TaskSetup,
        goal: dict[str, Tensor],
        texts: list[list[Window]],
        base: Path,
        pooling: Literal["mean", "cls"],
        head: dict[str, Tensor],
        runs: list[list[list[int]]],
    ) -> None:
        super().__init__(setup, goal, texts, base, pooling, head)
        self.runs = runs
        self.overlap = nn.Linear(setup.shape.inputs, LONGEST_RUN)
        nn.init.zeros_(self.overlap.weight)  # random weights would disturb the encoder

    def groups(self) -> list[Group]:
        return [*super().groups(), Group(self.overlap.parameters(), OVERLAP_RATE)]

    def forward(self, rows: list[int]) -> Tensor:
        examples = [self.setup.train[row] for row in rows]
        both = self.over_windows(examples, self._vectors_and_loss)
        return self.loss(both[:, :-1], examples) + both[:, -1].sum()

    def _vectors_and_loss(self, places: list[Place]) -> Tensor:
        """Each window's vector and, in one more column, its tokens' mean loss."""
        states, mask = self.states(places)
        runs = self.padded([self.runs[at][window] for at, window in places], IGNORED)
        truth = runs[..., None] > torch.arange(LONGEST_RUN, device=self.device)
        each = functional.binary_cross_entropy_with_logits(
            self.overlap(states).float(), truth.float(), reduction="none"
        ).mean(2)
        counted = runs != IGNORED
        loss = (each * counted).sum(1) / counted.sum(1).clamp(min=1)
        return torch.column_stack([self.pooled(states, mask), loss])
