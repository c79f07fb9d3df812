"""Training tasks: a head on frozen vectors, a baseline, and a fine-tuned transformer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from headwater_models.batching import batches
from headwater_models.classifier.inference.encoder import Window
from headwater_models.classifier.inference.head import pool_windows
from headwater_models.classifier.inference.static import Sides, StaticEncoder
from headwater_models.classifier.objective import calibrated_losses, dev_score, losses
from headwater_models.classifier.recipes.dropout import slice_dropout
from headwater_models.classifier.recipes.trainable_head import Shape, TrainableHead
from headwater_models.training.attention import attend_in_fp32
from headwater_models.training.pretrained import load_pretrained, read_config
from headwater_models.training.task import DevResult, Group, Task
from headwater_models.transformer import kinds
from headwater_models.transformer.fallback import model_class

PASS_TOKENS = 4096
SMOOTHING = 0.05
HEAD_RATE = 3e-4

Place = tuple[int, int]  # an example, and one of its windows


@dataclass(frozen=True)
class TaskSetup:
    """`train` and `dev` are positions among all the examples."""

    task: kinds.Task
    shape: Shape
    train: list[int]
    dev: list[int]
    rate: float


class ClassifierTask(Task):
    """A head on top of the subclass's `vectors`."""

    def __init__(self, setup: TaskSetup, goal: dict[str, Tensor], sizes: Sequence[int]) -> None:
        super().__init__()
        self.setup, self.sizes = setup, sizes
        self.targets, self.weights = goal["targets"], goal["weights"]
        self.lengths = [sizes[at] for at in setup.train]
        self.head = TrainableHead(setup.shape)

    def vectors(self, examples: list[int]) -> Tensor:
        raise NotImplementedError

    def groups(self) -> list[Group]:
        return [Group(self.parameters(), self.setup.rate)]

    def forward(self, rows: list[int]) -> Tensor:
        examples = [self.setup.train[row] for row in rows]
        return self.loss(self.vectors(examples), examples)

    def loss(self, vectors: Tensor, examples: list[int]) -> Tensor:
        outputs = self.head(vectors)
        each = losses(self.setup.task, outputs, self.targets[examples].to(self.device), SMOOTHING)
        return (each * self.weights[examples].to(self.device)).sum()

    @torch.no_grad()
    def outputs(self, examples: list[int]) -> Tensor:
        outputs = torch.zeros(len(examples), self.setup.shape.outputs)
        parts = list(batches([self.sizes[at] for at in examples], PASS_TOKENS // 4))
        for batch, counts in self.ranks.share(parts):
            found = self.head(self.vectors([examples[at] for at in batch]))
            if counts:
                outputs[batch] = found.cpu()
        return self.ranks.sum(outputs)

    def evaluate(self) -> DevResult | None:
        if not self.setup.dev:
            return None
        outputs, targets = self.outputs(self.setup.dev), self.targets[self.setup.dev]
        if not outputs.isfinite().all():
            return DevResult(torch.nan)
        loss = calibrated_losses(self.setup.task, outputs, targets).mean()
        return DevResult(float(loss), dev_score(self.setup.task, outputs, targets))


class HeadTask(ClassifierTask):
    """A head on vectors that were computed once."""

    def __init__(self, setup: TaskSetup, goal: dict[str, Tensor], frozen: Tensor) -> None:
        super().__init__(setup, goal, [1] * len(frozen))
        self.frozen = frozen
        self.head.standardize(frozen[setup.train])

    def vectors(self, examples: list[int]) -> Tensor:
        return self.frozen[examples].to(self.device)


class StaticTask(ClassifierTask):
    def __init__(
        self,
        setup: TaskSetup,
        goal: dict[str, Tensor],
        texts: list[Sides],
        table: Tensor,
        convolve: bool,
        tune: bool,
    ) -> None:
        super().__init__(setup, goal, [max(1, *map(len, sides)) for sides in texts])
        self.texts = texts
        self.encoder = StaticEncoder(table.clone(), convolve=convolve)
        self.encoder.table.requires_grad_(tune)
        if not convolve:
            self.head.standardize(self.encoder.vectors([texts[at] for at in setup.train]))

    def vectors(self, examples: list[int]) -> Tensor:
        vectors: Tensor = self.encoder([self.texts[at] for at in examples])
        return vectors


class TuningTask(ClassifierTask):
    """A pretrained transformer, tuned together with a head that was first fitted to it frozen.

    A random head would push large, meaningless gradients into it (Kumar et al. 2022).
    """

    def __init__(
        self,
        setup: TaskSetup,
        goal: dict[str, Tensor],
        texts: list[list[Window]],
        base: Path,
        pooling: Literal["mean", "cls"],
        head: dict[str, Tensor],
    ) -> None:
        super().__init__(setup, goal, [sum(len(ids) for ids, _ in text) for text in texts])
        self.texts, self.pooling = texts, pooling
        self.head.load_state_dict(head)
        self.model = _pretrained(base)
        self.padding = getattr(self.model.config, "pad_token_id", None) or 0

    def groups(self) -> list[Group]:
        rate = self.setup.rate
        return [
            Group(self.model.parameters(), rate),
            Group(self.head.parameters(), max(rate, HEAD_RATE)),
        ]

    def vectors(self, examples: list[int]) -> Tensor:
        return self.over_windows(examples, lambda places: self.pooled(*self.states(places)))

    def over_windows(self, examples: list[int], read: Callable[[list[Place]], Tensor]) -> Tensor:
        """For each example, the mean of the rows that `read` gives for its windows."""
        places = [(at, window) for at in examples for window in range(len(self.texts[at]))]
        lengths = [len(self.texts[at][window][0]) for at, window in places]
        step = max(1, PASS_TOKENS // max(lengths))
        passes = [places[start : start + step] for start in range(0, len(places), step)]
        count = int(max(self.ranks.each(len(passes))))
        # However long a text is, the activations of two passes at most are held at once.
        if self.training and count > 2:
            read = partial(checkpoint, read, use_reentrant=False)
        rows = [read(part) for part in passes]
        if count > len(passes):  # to keep up with another rank, without changing dropout's masks
            with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
                rows += [read(places[:1])[:0] for _ in range(count - len(passes))]
        return pool_windows(torch.cat(rows), lengths, [len(self.texts[at]) for at in examples])

    def padded(self, rows: list[list[int]], value: int) -> Tensor:
        longest = max(map(len, rows))
        filled = [row + [value] * (longest - len(row)) for row in rows]
        return torch.tensor(filled, device=self.device)

    def states(self, places: list[Place]) -> tuple[Tensor, Tensor]:
        """The last layer, (windows, tokens, width), and which tokens are not padding."""
        windows = [self.texts[at][window] for at, window in places]
        mask = self.padded([[1] * len(ids) for ids, _ in windows], 0)
        inputs = {"input_ids": self.padded([ids for ids, _ in windows], self.padding)}
        if windows[0][1] is not None:
            inputs["token_type_ids"] = self.padded([types or [] for _, types in windows], 0)
        body = self.model.get_encoder() if self.model.config.is_encoder_decoder else self.model
        return body(**inputs, attention_mask=mask).last_hidden_state.float(), mask

    def pooled(self, states: Tensor, mask: Tensor) -> Tensor:
        if self.pooling == "cls":
            return states[:, 0]
        return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def _pretrained(base: Path) -> Any:
    """The transformer without any head of its own."""
    model = load_pretrained(model_class(read_config(base), "encoder"), base)
    model.config.use_cache = False
    # The word table is half of MiniLM's weights, and a short run hardly moves it.
    model.get_input_embeddings().requires_grad_(False)
    if isinstance(pooler := getattr(model, "pooler", None), nn.Module):
        pooler.requires_grad_(False)
    slice_dropout(model)
    attend_in_fp32(model)
    return model
