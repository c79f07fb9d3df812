"""One picture of the ratios last measured, losses included."""

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.harness import cpu_name
from benchmarks.peers.environments import ROOT

FILE = ROOT / ".cache" / "performance.svg"
BAR, INK = "#2a6fb0", "#222222"


def draw(ratios, file=FILE):
    ratios = [ratio for ratio in ratios if ratio.times is not None]
    places = range(len(ratios))
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "headwater", "font.size": 9}):
        figure = Figure(figsize=(8, 1.3 + 0.42 * len(ratios)), layout="constrained")
        axes = figure.subplots()
        axes.barh(places, [ratio.times for ratio in ratios], 0.6, color=BAR)
        axes.axvline(1, color=INK, linewidth=0.6, linestyle=":")
        axes.set_yticks(places, [f"{ratio.work}\nagainst {ratio.peer}" for ratio in ratios])
        axes.set(xlabel="Times as fast as the peer", ylim=(len(ratios) - 0.5, -0.5))
        figures = axes.secondary_yaxis("right")
        figures.set_yticks(places, [f"{ratio.times:.2f}×" for ratio in ratios])
        for side in (axes, figures):
            side.tick_params(axis="y", length=0)
            side.spines[["top", "right", "left"]].set_visible(False)
        figure.suptitle(f"Headwater beside its peers, on {cpu_name()}")
        figure.savefig(file, metadata={"Date": None} if file.suffix == ".svg" else None)
