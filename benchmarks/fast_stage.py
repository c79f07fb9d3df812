"""A classifier trained with `fast: true`, with its stage on and off, in bulk over HTTP.

    python -m benchmarks.fast_stage banking77 subj [--data-dir FOLDER] [--rounds 3]

Accuracy is of all the test rows, whose labels the server never sees.
"""

import argparse
import statistics
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.accuracy import SETS
from benchmarks.harness import alternate, serve, table
from tests.support.calls import finish, ok, upload

TIMED_TEXTS = 1000


def train(client, name):
    """Unless the data folder has the model, or a job that will make it."""
    jobs = ok(client.get("/v1/jobs"))["data"]
    if not jobs:
        dataset = upload(client, SETS[name].read("train.csv").write_csv())
        body = {"name": name, "dataset": dataset, "fast": True}
        jobs = [ok(client.post("/v1/classifiers", json=body), 202)]
    job = finish(client, jobs[0], seconds=86_400)
    assert job["status"] == "succeeded", job["error"]
    return job["result"]


def answers(client, name, rows, fast):
    body = {"model": name, "inputs": rows["text"].to_list(), "fast": fast}
    return ok(client.post("/v1/classify", json=body))["results"]


def calibration_error(results, right):
    probs = np.array([result["prob"] for result in results])
    bins = np.minimum(10 * probs, 9).astype(int)
    return np.abs(np.bincount(bins, probs - right)).sum() / len(probs)


def accuracy_row(client, name, test):
    sides = [answers(client, name, test, fast=fast) for fast in (True, False)]
    on, off = (
        np.array([one["label"] for one in side]) == test["label"].to_numpy() for side in sides
    )
    standard_error = np.std(on.astype(int) - off) / np.sqrt(len(test))
    return {
        "Answered by the stage": f"{statistics.fmean(r['stage'] == 'fast' for r in sides[0]):.1%}",
        "Accuracy, on": f"{on.mean():.2%}",
        "Off": f"{off.mean():.2%}",
        "Points lost": f"{100 * (off.mean() - on.mean()):.2f} ± {100 * standard_error:.2f}",
        "Calibration error, on": calibration_error(sides[0], on),
        "Calibration error, off": calibration_error(sides[1], off),
    }


def speed_row(client, name, test, rounds):
    rows = test.sample(TIMED_TEXTS, seed=0, shuffle=True)
    sides = {fast: partial(answers, client, name, fast=fast) for fast in (True, False)}
    for side in sides.values():
        side(rows.head(100))
    seconds = alternate({fast: partial(sides[fast], rows) for fast in sides}, rounds, warm_ups=0)
    return {
        "Texts/s, on": TIMED_TEXTS / seconds[True],
        "Texts/s, off": TIMED_TEXTS / seconds[False],
        "Ratio": seconds[False] / seconds[True],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", choices=["banking77", "subj", "sst2"])
    parser.add_argument("--data-dir", type=Path, help="keep the models here, or use those here")
    parser.add_argument("--rounds", type=int, default=3, help="of timing; 0 for none")
    parser.add_argument("--no-accuracy", action="store_true")
    arguments = parser.parse_args()
    rows = []
    for name in arguments.sets:
        folder = arguments.data_dir and arguments.data_dir / name
        with serve(data_dir=folder) as server, server.client() as client:
            result, test = train(client, name), SETS[name].read(SETS[name].test)
            print(f"{name}, by {result['method']}, on its own held-out rows: {result['fast']}")
            rows.append({"Set": name})
            if not arguments.no_accuracy:
                rows[-1] |= accuracy_row(client, name, test)
            if arguments.rounds:
                rows[-1] |= speed_row(client, name, test, arguments.rounds)
    table(rows[0], [row.values() for row in rows], "A fast stage")


if __name__ == "__main__":
    main()
