"""Mixed models over HTTP: against lmerTest on InstEval, and on a million rows.

python -m benchmarks.mixed [speed] [memory]

`speed` needs Rscript with lmerTest, which also supplies the data.
"""

import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import alternate, serve, table
from benchmarks.regression import store
from tests.support.calls import ok, upload
from tests.support.regressions import column

FORMULA = "y ~ service + (1 | s) + (1 | d) + (1 | dept)"
LMER = f"""
suppressMessages(library(lmerTest))
write.csv(InstEval, commandArgs(TRUE)[1], row.names = FALSE)
seconds <- system.time(result <- summary(lmer({FORMULA}, InstEval)))[["elapsed"]]
table <- unname(coef(result))
cat(jsonlite::toJSON(digits = NA, auto_unbox = TRUE, list(
  seconds = seconds, log_likelihood = c(result$logLik), std_error = table[, 2], df = table[, 3]
)))
"""
ROWS, LEVELS = 1_000_000, 5_000


def fit(client, dataset, formula):
    return ok(client.post("/v1/regressions", json={"dataset": dataset, "formula": formula}))


def speed():
    """R starts from a frame in memory, and runs once. Headwater reads its stored table."""
    with tempfile.TemporaryDirectory() as folder:
        script, file = Path(folder, "lmer.R"), Path(folder, "InstEval.csv")
        script.write_text(LMER)
        peer = json.loads(subprocess.check_output(["Rscript", script, file]))
        with serve("--no-worker") as server, server.client() as client:
            ours = partial(fit, client, upload(client, file), FORMULA)
            seconds, reply = alternate({"ours": ours}, rounds=3, warm_ups=0)["ours"], ours()
    gaps = [np.abs(column(reply, field) / peer[field] - 1).max() for field in ("std_error", "df")]
    gain = reply["log_likelihood"] - peer["log_likelihood"]
    header = ["Headwater, s", "lmerTest, s", "Ratio", "Log-likelihood gain", "SE gap", "df gap"]
    row = [seconds, peer["seconds"], peer["seconds"] / seconds, gain, *gaps]
    table(header, [row], f"InstEval, `{FORMULA}`, with its tests")


def memory():
    """Two groupings that are crossed at random, so that the factor is dense."""
    generator = np.random.default_rng(0)
    (a, b), x = generator.integers(LEVELS, size=(2, ROWS)), generator.normal(size=ROWS)
    effects = generator.normal(size=(2, LEVELS))
    y = 0.3 * x + 0.5 * effects[0, a] + 0.2 * effects[1, b] + generator.normal(size=ROWS)
    with serve("--no-worker") as server, server.client() as client, ThreadPoolExecutor(1) as pool:
        dataset = store(client, pl.DataFrame({"y": y, "x": x, "a": a, "b": b}))
        began, peak = time.perf_counter(), 0
        running = pool.submit(fit, client, dataset, "y ~ x + (1 | a) + (1 | b)")
        while not running.done():
            peak = max(peak, server.memory())
            time.sleep(0.01)
        seconds, reply = time.perf_counter() - began, running.result()
    sds = [row["sd"] for row in reply["random_effects"]]
    header = ["Seconds", "Peak memory of the server, MB", "SD of a (0.5)", "SD of b (0.2)"]
    title = f"{ROWS:,} rows, {LEVELS:,} × {LEVELS:,} crossed levels"
    table(header, [[seconds, peak // 2**20, *sds]], title)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, memory)}
    for name in sys.argv[1:] or parts:
        parts[name]()
