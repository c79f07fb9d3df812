"""Regressions over HTTP: against statsmodels, at ten times the rows, and beside other requests.

python -m benchmarks.regression [speed] [growth] [stall] [nist]
"""

import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import polars as pl
import psutil

from benchmarks.harness import SHARED, alternate, serve, table
from tests.support.calls import ok, upload
from tests.support.regressions import column, correct_digits

ROWS, COLUMNS = 200_000, 50
NAMES = [f"x{index}" for index in range(COLUMNS)]
RESPONSES = {"gaussian": "y", "binomial": "event"}


def simulate(rows):
    generator = np.random.default_rng(0)
    x = generator.standard_normal((COLUMNS, rows))
    signal = generator.normal(0, 0.2, COLUMNS) @ x
    y = signal + generator.standard_normal(rows)
    event = (signal + generator.logistic(size=rows) > 0).astype(int)
    return pl.DataFrame(dict(zip(NAMES, x, strict=True), y=y, event=event))


def store(client, frame):
    with tempfile.TemporaryFile() as file:
        frame.write_parquet(file, compression="uncompressed")
        file.seek(0)
        return upload(client, file)


def fit(client, dataset, family, **options):
    body = {"dataset": dataset, "response": RESPONSES[family], "predictors": NAMES}
    return ok(client.post("/v1/regressions", json=body | {"family": family} | options))


def speed():
    """statsmodels starts from arrays in memory. Headwater reads its stored table every time."""
    import statsmodels.api as sm

    frame = simulate(ROWS)
    design = sm.add_constant(frame[NAMES].to_numpy())

    def peer(family):
        y = frame[RESPONSES[family]].to_numpy()
        linear = family == "gaussian"
        result = sm.OLS(y, design).fit() if linear else sm.Logit(y, design).fit(disp=False)
        return result.params, result.bse, result.pvalues, result.conf_int(), result.aic

    rows = []
    with serve("--no-worker") as server, server.client() as client:
        dataset = store(client, frame)
        for family in RESPONSES:
            ours = partial(fit, client, dataset, family)
            seconds = alternate({"ours": ours, "peer": partial(peer, family)})
            reply, theirs = ours(), peer(family)
            gap = np.abs(np.array([column(reply), column(reply, "std_error")]) / theirs[:2] - 1)
            rows.append([family, *seconds.values(), seconds["peer"] / seconds["ours"], gap.max()])
    header = ["Family", "Headwater, s", "statsmodels, s", "Ratio", "Largest relative difference"]
    table(header, rows, f"{ROWS:,} × {COLUMNS}, all default statistics")


def growth():
    """Memory is the rise of a fresh server's resident set, over the table's bytes."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        with serve("--no-worker", data_dir=folder) as server, server.client() as client:
            small, large = (store(client, simulate(count)) for count in (ROWS, 10 * ROWS))
        with serve("--no-worker", data_dir=folder) as server, server.client() as client:
            memory = psutil.Process(server.pid).memory_info
            idle = memory().rss
            for family in RESPONSES:
                peak = idle
                with ThreadPoolExecutor(1) as pool:
                    running = pool.submit(fit, client, large, family)
                    while not running.done():
                        peak = max(peak, memory().rss)
                        time.sleep(0.005)
                running.result()
                sides = {size: partial(fit, client, size, family) for size in (small, large)}
                few, many = alternate(sides, rounds=3, warm_ups=0).values()
                share = (peak - idle) / (10 * ROWS * (COLUMNS + 1) * 8)
                rows.append([family, few, many, many / few, share])
    header = ["Family", f"{ROWS:,} rows, s", f"{10 * ROWS:,} rows, s", "Growth", "Memory / table"]
    table(header, rows, "Ten times the rows")


def stall():
    line = {"rows": [{"x": x, "y": x % 3} for x in range(10)], "formula": "y ~ x"}
    loads = {
        "Cross-validated logistic": {"validation": {"folds": 10}},
        "Stochastic descent": {"solver": "sgd", "descent": {"batch_size": 8, "steps": 20_000}},
    }
    with serve("--no-worker") as server, server.client() as client, server.client() as other:
        dataset = store(client, simulate(ROWS))
        ok(client.post("/v1/regressions", json=line | {"name": "line", "validation": {}}))
        probes = [
            partial(client.get, "/healthz"),
            partial(client.post, "/v1/predict", json={"model": "line", "rows": [{"x": 1}]}),
            partial(client.post, "/v1/regressions", json=line),
        ]

        def milliseconds_during(work):
            times = []
            with ThreadPoolExecutor(1) as pool:
                running = pool.submit(work)
                while not running.done():
                    times.append(list(alternate(dict(enumerate(probes)), 1, 0, 0).values()))
                    time.sleep(0.01)
            running.result()
            pairs = zip(1000 * np.median(times, axis=0), 1000 * np.max(times, axis=0), strict=True)
            return [f"{median:.1f} / {most:.0f}" for median, most in pairs]

        rows = [["Nothing", *milliseconds_during(partial(time.sleep, 1))]]
        for name, options in loads.items():
            work = partial(fit, other, dataset, "binomial", **options)
            rows.append([name, *milliseconds_during(work)])
    table(["Meanwhile", "Health", "Predict", "A small fit"], rows, "Median / longest wait, ms")


def nist():
    folder, rows = SHARED / "data/tables/nist", []
    with serve("--no-worker") as server, server.client() as client:
        for name, about in json.loads((folder / "certified.json").read_bytes()).items():
            body = {
                "dataset": upload(client, folder / about["file"]),
                "response": "y",
                "predictors": [
                    {"column": c, "degree": about["degree"]} for c in about["predictors"]
                ],
                "intercept": about["intercept"],
            }
            reply = ok(client.post("/v1/regressions", json=body))
            pairs = (("estimate", "coefficients"), ("std_error", "standard_deviations"))
            digits = [min(map(correct_digits, column(reply, f), about[key])) for f, key in pairs]
            rows.append([name, *(f"{count:.1f}" for count in digits)])
    table(["Set", "Estimates", "Standard errors"], rows, "Fewest correct digits, of NIST's 15")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, growth, stall, nist)}
    for name in sys.argv[1:] or parts:
        parts[name]()
