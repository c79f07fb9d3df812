"""Uploading a CSV over HTTP, against Polars parsing it; and the memory that ten times it takes.

python -m benchmarks.tables
"""

import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.harness import alternate, serve, table
from tests.support.calls import ok

ROWS, COLUMNS = 200_000, 50


def upload(client, path, copies=1):
    """Stream the file, with its rows repeated, and return the data set's id."""

    def body():
        for copy in range(copies):
            with path.open("rb") as file:
                if copy:
                    file.readline()
                yield from iter(lambda: file.read(2**20), b"")

    dataset = ok(client.post("/v1/datasets", content=body(), timeout=600), 201)
    assert dataset["rows"] == copies * ROWS
    return dataset["id"]


def under_watch(server, call):
    """Seconds, the server's growth in MiB, and the slowest health check in ms, during a call."""
    process = psutil.Process(server.process.pid)
    before = peak = process.memory_info().rss
    slowest, began = 0.0, time.perf_counter()
    thread = threading.Thread(target=call)
    thread.start()
    with server.client() as client:
        while thread.is_alive():
            slowest = max(slowest, client.get("/healthz").elapsed.total_seconds())
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
    return time.perf_counter() - began, (peak - before) >> 20, round(1000 * slowest)


def main():
    with tempfile.TemporaryDirectory() as folder, serve("--no-worker") as server:
        path = Path(folder, "table.csv")
        pl.DataFrame(np.random.default_rng(0).normal(size=(ROWS, COLUMNS))).write_csv(path)
        client = server.client()
        large = under_watch(server, lambda: upload(client, path, copies=10))
        seconds = alternate(
            {
                "Polars: parse": lambda: pl.read_csv(path),
                "Polars: parse and write Parquet": lambda: pl.read_csv(path).write_parquet(
                    Path(folder, "table.parquet")
                ),
                "Headwater: receive, parse and store": lambda: upload(client, path),
            },
            rounds=3,
        )
        size = path.stat().st_size
    rows = [(name, s, s / seconds["Polars: parse"]) for name, s in seconds.items()]
    table(["", "Seconds", "Ratio"], rows, f"{ROWS:,} × {COLUMNS}, {size >> 20} MiB of CSV")
    header = ["Seconds", "Memory added, MiB", "Slowest health check, ms"]
    table(header, [large], f"{10 * ROWS:,} × {COLUMNS}, {10 * size >> 20:,} MiB of CSV")


if __name__ == "__main__":
    main()
