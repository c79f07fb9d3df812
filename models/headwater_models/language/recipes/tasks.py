"""The two objectives: the next token, and masked tokens (Devlin et al. 2019)."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from headwater_models.batching import batches
from headwater_models.language.recipes.examples import Examples
from headwater_models.language.recipes.networks import Pretrained, ScratchConfig, make_network
from headwater_models.training.task import DevResult, Group, Task

DEV_BATCH_TOKENS = 1024
MASKED_SHARE = 0.15
MASK_EVERY = 7  # evaluation masks every 7th token, so that it is deterministic


class LanguageTask(Task):
    """Losses are in nats per predicted token."""

    def __init__(
        self,
        source: ScratchConfig | Pretrained,
        train_examples: dict[str, Tensor],
        dev_examples: dict[str, Tensor],
        rate: float,
    ) -> None:
        super().__init__()
        self.network = make_network(source)
        self.examples, self.dev = Examples(train_examples), Examples(dev_examples)
        self.lengths = self.examples.lengths
        self.rate = rate

    def groups(self) -> list[Group]:
        return [Group(self.network.parameters(), self.rate)]

    def losses(self, examples: Examples, rows: list[int]) -> Tensor:
        """One for each predicted token."""
        raise NotImplementedError

    def forward(self, rows: list[int]) -> Tensor:
        return self.losses(self.examples, rows).sum()

    def evaluate(self) -> DevResult | None:
        if not len(self.dev):
            return None
        totals = torch.zeros(2, dtype=torch.float64)
        for rows, counts in self.ranks.share(list(batches(self.dev.lengths, DEV_BATCH_TOKENS))):
            losses = self.losses(self.dev, rows).cpu().double()
            if counts:
                totals += torch.stack([losses.sum(), torch.tensor(len(losses))])
        loss, tokens = self.ranks.sum(totals)
        return DevResult(float(loss / tokens))


class NextToken(LanguageTask):
    def weight(self, rows: list[int]) -> float:
        return sum(self.examples.lengths[row] - self.examples.firsts[row] for row in rows)

    def losses(self, examples: Examples, rows: list[int]) -> Tensor:
        ids, _, wanted = (part.to(self.device) for part in examples.padded(rows))
        logits = self.network(ids[:, :-1], wanted[:, 1:])
        return cross_entropy(logits.float(), ids[wanted], reduction="none")


class MaskedWord(LanguageTask):
    def __init__(
        self,
        source: Pretrained,
        train_examples: dict[str, Tensor],
        dev_examples: dict[str, Tensor],
        rate: float,
        mask_id: int,
        special_ids: list[int],
    ) -> None:
        super().__init__(source, train_examples, dev_examples, rate)
        self.mask_id = mask_id
        self.special_ids = torch.tensor(special_ids)
        self.config: Any = self.network.get_submodule("model").config

    def weight(self, rows: list[int]) -> float:
        ids, real, _ = self.examples.padded(rows)
        return int(_mask_count(real & ~torch.isin(ids, self.special_ids)).sum())

    def losses(self, examples: Examples, rows: list[int]) -> Tensor:
        ids, real, _ = examples.padded(rows, getattr(self.config, "pad_token_id", None) or 0)
        words = real & ~torch.isin(ids, self.special_ids)
        if self.training:
            places = torch.rand(ids.shape).masked_fill(~words, 2).argsort(1).argsort(1)
            chosen = places < _mask_count(words)[:, None]
            # Of those chosen, 80% are masked, 10% replaced at random and 10% left as they are.
            draw = torch.rand(ids.shape)
            others = torch.where(draw < 0.9, torch.randint(self.config.vocab_size, ids.shape), ids)
            shown = torch.where(chosen, others.masked_fill(draw < 0.8, self.mask_id), ids)
        else:
            phase = torch.tensor(rows) % words.sum(1).clamp(max=MASK_EVERY)
            chosen = words & ((words.cumsum(1) - 1) % MASK_EVERY == phase[:, None])
            shown = ids.masked_fill(chosen, self.mask_id)
        logits = self.network(*(part.to(self.device) for part in (shown, chosen, real)))
        return cross_entropy(logits.float(), ids[chosen].to(self.device), reduction="none")


def _mask_count(words: Tensor) -> Tensor:
    """How many of each row's tokens are predicted: a fixed number, so a batch's total is known."""
    return (words.sum(1) * MASKED_SHARE).round().clamp(min=1)
