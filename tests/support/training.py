"""A small task, a supervisor and a corpus for testing training. Ranks import the task by name."""

import random
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from headwater_models.training.task import DevResult, Group, Task


class Parity(Task):
    """Tells the sign of a product of two features, through dropout. 51 rows: batches are uneven."""

    def __init__(
        self, rate: float = 0.02, rows: int = 51, features: Tensor | None = None, hoard: int = 0
    ):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Dropout(0.3))
        self.head = nn.Linear(16, 2)
        self.unused = nn.Linear(2, 2)
        self.x = torch.randn(rows + 40, 4) if features is None else features
        self.y = (self.x[:, 0] * self.x[:, 1] > 0).long()
        self.lengths = [1 + row % 7 for row in range(rows)]
        self.rate = rate
        self.hoard = hoard

    def groups(self):
        return [
            Group(self.body.parameters(), self.rate),
            Group([*self.head.parameters(), *self.unused.parameters()], 2 * self.rate),
        ]

    def forward(self, rows):
        torch.empty(self.hoard)
        x, y = self.x[rows].to(self.device), self.y[rows].to(self.device)
        return cross_entropy(self.head(self.body(x)), y, reduction="sum")

    def evaluate(self):
        return DevResult(self(list(range(len(self.lengths), len(self.x)))).item() / 40)


class Interrupted(BaseException):
    pass


@dataclass
class Keeper:
    """Keeps one checkpoint, asked for at step `save_at`, and then ends the run."""

    folder: Path
    save_at: int | None = None
    reports: list = field(default_factory=list)

    def report(self, fraction, *, epoch=None, step=None, loss=None):
        self.reports.append((fraction, step or 0, loss))

    def checkpoint_due(self):
        return self.save_at is not None and self.reports[-1][1] >= self.save_at

    def save(self, name, write):
        shutil.rmtree(self.folder / name, ignore_errors=True)
        (self.folder / name).mkdir()
        write(self.folder / name)
        raise Interrupted

    def load(self, name):
        return self.folder / name if (self.folder / name).exists() else None


def prose(lines, seed=0, language=0):
    """Distinct lines from a random Markov chain of words. Each `language` has its own words."""
    grammar, draw = random.Random(language), random.Random(seed)
    letters = ["aeiolnrst", "uybcdgkmp"][language]
    words = ["".join(grammar.choices(letters, k=grammar.randint(3, 7))) for _ in range(150)]
    followers = {word: grammar.sample(words, 6) for word in words}
    made = []
    for _ in range(lines):
        line = [draw.choice(words)]
        for _ in range(9):
            line.append(draw.choice(followers[line[-1]]))
        made.append(" ".join(line) + "\n")
    return made
