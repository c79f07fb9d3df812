"""From label names to a thousand labels, over HTTP with MiniLM and default options.

    python -m benchmarks.labelling [SET ...] [--labels 1000] [--scored 0 400 1000]

The server gets the names and the training texts without their labels. Each round, 100 texts are
answered from the training file and the model is retrained. They are suggested by the server, or
drawn at random here. In a `-numbered` set the classes are named by numbers, which say nothing.
"""

import argparse
import random
import statistics
import time

import polars as pl

from benchmarks.accuracy import Trial, answers, score
from benchmarks.harness import serve, table
from tests.support.calls import finish, ok, upload

ROUND = 100
SETS = ["banking77", "banking77-numbered", "clinc150", "clinc150-numbered", "subj"]


def read(name):
    trial = Trial(name.removesuffix("-numbered"), "test.csv")
    train, test = trial.read("train.csv"), trial.read(trial.test)
    if not name.endswith("-numbered"):
        return train, test
    names = sorted(set(train["label"]))
    numbered = pl.col("label").replace({label: str(at) for at, label in enumerate(names, 1)})
    return train.with_columns(numbered), test.with_columns(numbered)


def timed(call, *arguments):
    began = time.monotonic()
    return call(*arguments), time.monotonic() - began


def trained(client, path, body):
    job = finish(client, client.post(path, json=body), seconds=3600)
    assert job["status"] == "succeeded", job["error"]
    return job["result"]


def suggested_rows(client, model):
    reply = ok(client.post(f"/v1/models/{model}/suggestions", json={"count": ROUND}))
    return [result["row"] - 1 for result in reply["results"]]


def curve(client, name, way, dataset, labels, scored):
    """One row of the table. The live version is the one that is scored."""
    (train, test), model = read(name), f"{name}-{way}"
    body = {"name": model, "dataset": dataset, "labels": sorted(set(train["label"]))}
    _, first = timed(trained, client, "/v1/classifiers", body)
    shuffled = random.Random(0).sample(range(len(train)), labels)
    accuracies, suggesting, retraining, held_back = [], [], [], 0
    for given in range(0, labels + 1, ROUND):
        if given:
            rows = shuffled[given - ROUND : given]
            if way == "suggested":
                rows, seconds = timed(suggested_rows, client, model)
                suggesting.append(seconds)
            items = train[rows].select("text", "label").to_dicts()
            ok(client.post(f"/v1/models/{model}/labels", json={"items": items}))
            result, seconds = timed(trained, client, f"/v1/models/{model}/retrain", {})
            retraining.append(seconds)
            held_back += not result["promotion"]["promoted"]
        if given in scored:
            accuracies.append(f"{100 * score(answers(client, model, test), test)[1]:.1f}")
    times = [
        first,
        statistics.median(suggesting) if suggesting else "",
        statistics.median(retraining),
    ]
    return [name, way, *accuracies, *times, held_back]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS[:2], help=", ".join(SETS))
    parser.add_argument("--labels", type=int, default=1000)
    parser.add_argument("--scored", type=int, nargs="+", default=[0, 400, 1000])
    options = parser.parse_args()
    scored = sorted(count for count in options.scored if count <= options.labels)
    rows, datasets = [], {}
    with serve() as server, server.client() as client:
        for name in options.sets:
            if (texts := read(name)[0].select("text").write_csv()) not in datasets:
                datasets[texts] = upload(client, texts)
            for way in ("suggested", "random"):
                rows.append(curve(client, name, way, datasets[texts], options.labels, scored))
                print(*rows[-1], flush=True)
    times = ["First version, s", "Suggestions, median s", "Retraining, median s"]
    header = ["Set", "Rows", *(f"{count} labels" for count in scored), *times, "Versions held back"]
    table(header, rows, "Test accuracy by the number of labels")
