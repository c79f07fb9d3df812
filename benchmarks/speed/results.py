"""Ratios as they are measured, printed, and kept for the chart."""

import json
from dataclasses import asdict, dataclass

from benchmarks.harness import table
from benchmarks.peers.environments import ROOT

KEPT = ROOT / ".cache" / "benchmarks" / "speed.json"
NO_BF16 = "not measurable here: this CPU has no bf16"


@dataclass(frozen=True)
class Ratio:
    work: str
    peer: str
    ours: float | None = None
    theirs: float | None = None
    unit: str = ""
    """A rate, or "ms"."""
    note: str = ""

    @property
    def times(self):
        if self.ours is None:
            return None
        return self.theirs / self.ours if self.unit == "ms" else self.ours / self.theirs

    def cells(self):
        if self.times is None:
            return [self.work, self.peer, "", "", "", "", self.note]
        figures = [self.ours, self.theirs, self.unit, f"{self.times:.2f}×"]
        return [self.work, self.peer, *figures, self.note]


def show(ratios):
    header = ["Work", "Peer", "Ours", "Theirs", "Unit", "Speed", "Agreement and notes"]
    table(header, [ratio.cells() for ratio in ratios], "Beside the peers")


def kept():
    """Each row's latest ratios."""
    rows = json.loads(KEPT.read_text()) if KEPT.exists() else {}
    return {row: [Ratio(**ratio) for ratio in ratios] for row, ratios in rows.items()}


def keep(row, ratios):
    KEPT.parent.mkdir(parents=True, exist_ok=True)
    KEPT.write_text(json.dumps(kept() | {row: ratios}, default=asdict))
