"""What the benchmarks share: a fresh server, fair timing, and Markdown tables."""

import platform
import statistics
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from headwater.settings import usable_cores
from tests.support.server import Server

SHARED = Path(__file__).parents[2] / "shared"


@contextmanager
def serve(*flags, env=None, data_dir=None):
    """`headwater serve` with these flags, on an empty data folder unless one is given."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(*flags, data_dir=data_dir or folder, env=env) as server,
    ):
        yield server


def alternate(sides, rounds=5, warm_ups=1, pause=0.3):
    """Median seconds of each named callable. They take turns, so that drift hits all alike.

    The pause lets one side's idle threads stop spinning before the next is timed.
    """
    times = {name: [] for name in sides}
    for _ in range(warm_ups + rounds):
        for name, call in sides.items():
            time.sleep(pause)
            began = time.perf_counter()
            call()
            times[name].append(time.perf_counter() - began)
    return {name: statistics.median(seconds[warm_ups:]) for name, seconds in times.items()}


def cpu_name():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return (
        f"{usable_cores()} of {len(names)} cores of {names[0]}" if names else platform.processor()
    )


def table(header, rows, title=None):
    """Print a Markdown table. Floats get three significant digits."""

    def line(cells):
        shown = (f"{float(f'{c:.3g}'):g}" if isinstance(c, float) else str(c) for c in cells)
        return "| " + " | ".join(shown) + " |"

    if title:
        print(f"\n### {title} ({cpu_name()})\n")
    print(line(header), line(["---"] * len(header)), *map(line, rows), sep="\n", flush=True)
