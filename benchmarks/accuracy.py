"""Classifiers trained over HTTP with default options, scored on public test sets.

    python -m benchmarks.accuracy [SET ...] [--seeds 0 1 2] [--restart]

The server never sees a test label: test texts go to /v1/classify, and are scored here.
"""

import argparse
import statistics
import tempfile
import time
from dataclasses import dataclass, field

import polars as pl
from sklearn.metrics import accuracy_score, f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from benchmarks.harness import SHARED, serve, table
from tests.support.calls import finish, ok, upload


@dataclass(frozen=True)
class Trial:
    folder: str
    test: str
    options: dict = field(default_factory=dict)
    per_class: int | None = None

    def read(self, file):
        return pl.read_csv(SHARED / "data/text" / self.folder / file, infer_schema=False)

    def training_rows(self, seed):
        rows = self.read("train.csv")
        if self.per_class:
            return rows.sample(fraction=1, shuffle=True, seed=seed).filter(
                pl.int_range(pl.len()).over("label") < self.per_class
            )
        return rows


SETS = {
    "banking77": Trial("banking77", "test.csv"),
    "banking77-10": Trial("banking77", "test.csv", per_class=10),
    "subj": Trial("subj", "test.csv"),
    "subj-finetune": Trial("subj", "test.csv", {"method": "finetune"}),
    "subj-cnn": Trial("subj", "test.csv", options={"method": "cnn"}),
    "subj-mlp": Trial("subj", "test.csv", options={"method": "mlp"}),
    "sst2": Trial("sst2", "dev.csv"),
    "sst2-bert": Trial("sst2", "dev.csv", {"base": "bert"}),
    "emobank": Trial("emobank", "dev.csv"),
    "mrpc": Trial("mrpc", "dev.csv"),
    "goemotions": Trial("goemotions", "dev.csv", options={"label_column": "labels"}),
}


def answers(client, model, test):
    paired = "text_pair" in test.columns
    inputs = test.select("text", "text_pair").to_dicts() if paired else test["text"].to_list()
    return [
        result
        for start in range(0, len(inputs), 1000)
        for result in ok(
            client.post(
                "/v1/classify", json={"model": model, "inputs": inputs[start : start + 1000]}
            )
        )["results"]
    ]


def score(results, test):
    """The name and value of the figure that is published for such a task."""
    if "labels" in test.columns:
        truth = test["labels"].str.split("|").to_list()
        coded = MultiLabelBinarizer().fit(truth).transform
        chosen = coded([result["labels"] for result in results])
        return "micro-F1", f1_score(coded(truth), chosen, average="micro")
    if results[0].get("value") is not None:
        values = [result["value"] for result in results]
        return "r", statistics.correlation(values, test["label"].cast(float).to_list())
    return "accuracy", accuracy_score(test["label"], [result["label"] for result in results])


def run(name, seed, restart=False):
    """Train once on a fresh server, print how it went, and give the metric, score and seconds."""
    trial = SETS[name]
    test = trial.read(trial.test)
    with tempfile.TemporaryDirectory() as folder:
        with serve(data_dir=folder) as server, server.client() as client:
            dataset = upload(client, trial.training_rows(seed).write_csv())
            body = {"name": name, "dataset": dataset, "seed": seed} | trial.options
            began = time.monotonic()
            job = finish(client, client.post("/v1/classifiers", json=body), seconds=86_400)
            seconds = time.monotonic() - began
            assert job["status"] == "succeeded", job["error"]
            results = answers(client, name, test)
            report = ok(client.get(f"/v1/models/{name}/report"))
        metric, value = score(results, test)
        curve = [point["dev_score"] for point in (report["history"] or {}).get("curve", [])]
        print(
            f"{name}, seed {seed}: {metric} {value:.4f} by {report['method']} in {seconds:.0f} s",
            *(
                f"  on its own dev rows, {trial['method']} has loss {trial['dev_loss']:.4f} and "
                f"score {trial['dev_score']:.4f}"
                for trial in job["result"]["trials"]
            ),
            f"  dev curve: {' '.join(f'{point:.3f}' for point in curve) or 'none'}",
            sep="\n",
            flush=True,
        )
        if restart:
            with serve("--no-worker", data_dir=folder) as server, server.client() as client:
                same = answers(client, name, test) == results
            print(f"  the same answers after a restart with --no-worker: {same}", flush=True)
    return metric, value, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", metavar="SET", help=", ".join(SETS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--restart", action="store_true", help="also ask a restarted server")
    arguments = parser.parse_args()
    rows = []
    for name in arguments.sets or SETS:
        runs = [run(name, seed, arguments.restart) for seed in arguments.seeds]
        metrics, values, seconds = zip(*runs, strict=True)
        each = ", ".join(f"{value:.4f}" for value in values)
        mean = f"{statistics.fmean(values):.4f}"
        rows.append([name, metrics[0], mean, each, statistics.fmean(seconds)])
    table(["Set", "Metric", "Mean", "By seed", "Seconds"], rows, "Classifier accuracy")


if __name__ == "__main__":
    main()
