"""Fine-tuning a token classifier, as a task for the training loop."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from headwater_models.batching import batches
from headwater_models.classifier.recipes.dropout import slice_dropout
from headwater_models.records import Result
from headwater_models.tagger.scores import rates
from headwater_models.tagger.spans import OUTSIDE, runs
from headwater_models.training.attention import attend_in_fp32
from headwater_models.training.pretrained import load_pretrained
from headwater_models.training.task import DevResult, Group, Task

UNTAGGED = -100  # the target of a token that does not begin a word
HEAD_RATE = 2e-3
JOINED_SHARE = 1 / 3
_BATCH_TOKENS = 1024


class TaggingSetup(Result):
    base: Path
    tags: list[str]
    rate: float
    max_tokens: int
    before: list[int]
    after: list[int]
    """The ids that the tokenizer puts before and after a text."""
    sizes: list[int]
    """The tokens of each window, without those."""
    train: list[int]
    """The windows of one epoch. A window may be there several times."""
    dev: list[int]


class TaggingTask(Task):
    def __init__(self, setup: TaggingSetup, tokens: Tensor) -> None:
        """`tokens` is (tokens, 2): the id and the target of each token of every window."""
        super().__init__()
        self.setup, self.windows = setup, tokens.split(setup.sizes)
        self.added = len(setup.before) + len(setup.after)
        self.lengths = [setup.sizes[at] + self.added for at in setup.train]
        targets = torch.cat([self.windows[at][:, 1] for at in setup.train])
        counts = targets[targets != UNTAGGED].bincount(minlength=len(setup.tags))
        self.words_per_window = int(counts.sum()) / len(setup.train)
        self.model = _pretrained(setup.base, setup.tags, counts)

    def groups(self) -> list[Group]:
        head = {*_head(self.model).parameters()}
        return [
            Group([one for one in self.model.parameters() if one not in head], self.setup.rate),
            Group(_head(self.model).parameters(), max(self.setup.rate, HEAD_RATE)),
        ]

    def weight(self, rows: list[int]) -> float:
        """Not the batch's own words, or a word in a short text would count for more."""
        return len(rows) * self.words_per_window

    def forward(self, rows: list[int]) -> Tensor:
        windows = [self.windows[self.setup.train[row]] for row in rows]
        # A tagger that has only seen single sentences misses spans further into a paragraph.
        if torch.rand(()) < JOINED_SHARE:
            fitting = (self.setup.max_tokens - self.added) // max(map(len, windows))
            count = math.ceil(len(windows) / fitting)
            windows = [torch.cat(windows[first::count]) for first in range(count)]
        logits, targets = self._outputs(windows)
        return _loss(logits, targets)

    def evaluate(self) -> DevResult | None:
        windows = [self.windows[at] for at in self.setup.dev]
        totals = torch.zeros(4, dtype=torch.float64)
        parts = list(batches(list(map(len, windows)), _BATCH_TOKENS))
        for batch, counts in self.ranks.share(parts):
            outputs = self._outputs([windows[at] for at in batch])
            for logits, targets in zip(*outputs, strict=True) if counts else ():
                words = targets != UNTAGGED
                true, given = self._spans(targets[words]), self._spans(logits[words].argmax(-1))
                found = [float(_loss(logits, targets)), len(true & given), len(true), len(given)]
                totals += totals.new_tensor(found)
        if not windows:
            return None
        loss, right, support, predicted = self.ranks.sum(totals).tolist()
        f1 = rates(int(right), int(support), int(predicted)).f1
        return DevResult(loss / self.words_per_window / len(windows), f1)

    def _outputs(self, windows: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Logits, (windows, tokens, tags), and targets, (windows, tokens)."""
        before, after = (
            torch.tensor([[id_, UNTAGGED] for id_ in ids], dtype=torch.int32).view(-1, 2)
            for ids in (self.setup.before, self.setup.after)
        )
        whole = [torch.cat([before, window, after]) for window in windows]
        padded = pad_sequence(whole, batch_first=True, padding_value=UNTAGGED)
        ids, targets = padded.long().to(self.device).unbind(-1)
        mask, padding = ids != UNTAGGED, getattr(self.model.config, "pad_token_id", None) or 0
        outputs = self.model(input_ids=ids.where(mask, padding), attention_mask=mask.long())
        return outputs.logits.float(), targets

    def _spans(self, tags: Tensor) -> set[tuple[int, int, str]]:
        found = runs([self.setup.tags[at] for at in tags.tolist()])
        return {span for span in found if span[2] != OUTSIDE}


def _loss(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(
        logits.flatten(0, -2), targets.flatten(), ignore_index=UNTAGGED, reduction="sum"
    )


def _head(model: Any) -> Any:
    return model.classifier if hasattr(model, "classifier") else model.score


def _pretrained(base: Path, tags: list[str], counts: Tensor) -> Any:
    """The base under a new head, which starts by predicting each tag's share of the words."""
    from transformers import AutoModelForTokenClassification

    model = load_pretrained(
        AutoModelForTokenClassification,
        base,
        id2label=dict(enumerate(tags)),
        label2id={tag: at for at, tag in enumerate(tags)},
        ignore_mismatched_sizes=True,
    )
    model.config.use_cache = False
    model.get_input_embeddings().requires_grad_(False)  # most of its rows are in no training text
    head = _head(model)
    with torch.no_grad():
        head.weight.normal_(std=0.02)
        if head.bias is not None:
            head.bias.copy_(((counts + 1) / counts.sum()).log())
    slice_dropout(model)
    attend_in_fp32(model)
    return model
