"""One picture of the ratios last measured, losses included."""

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.harness import cpu_name
from benchmarks.peers.environments import ROOT

FILE = ROOT / "docs" / "performance.svg"
MET, MISSED, INK = "#2a6fb0", "#d9822b", "#222222"


def draw(ratios, file=FILE):
    ratios = [ratio for ratio in ratios if ratio.times is not None]
    places = range(len(ratios))
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "headwater", "font.size": 9}):
        figure = Figure(figsize=(8, 1.3 + 0.42 * len(ratios)), layout="constrained")
        axes = figure.subplots()
        for missed, colour, label in [
            (False, MET, "Headwater"),
            (True, MISSED, "short of its target"),
        ]:
            rows = [at for at in places if ratios[at].missed == missed]
            if rows:
                axes.barh(rows, [ratios[at].times for at in rows], 0.6, color=colour, label=label)
        targets = [ratio.target or float("nan") for ratio in ratios]
        axes.scatter(targets, places, 260, INK, marker="|", label="target", zorder=3)
        axes.axvline(1, color=INK, linewidth=0.6, linestyle=":")
        axes.set_yticks(places, [f"{ratio.work}\nagainst {ratio.peer}" for ratio in ratios])
        axes.set(xlabel="Times as fast as the peer", ylim=(len(ratios) - 0.5, -0.5))
        figures = axes.secondary_yaxis("right")
        figures.set_yticks(places, [f"{ratio.times:.2f}×" for ratio in ratios])
        for side in (axes, figures):
            side.tick_params(axis="y", length=0)
            side.spines[["top", "right", "left"]].set_visible(False)
        figure.suptitle(f"Headwater beside its peers, on {cpu_name()}")
        figure.legend(loc="outside lower center", ncols=3, frameon=False, markerscale=0.7)
        figure.savefig(file, metadata={"Date": None} if file.suffix == ".svg" else None)
