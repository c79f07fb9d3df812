"""CLINC150 with `off_topic_rate`: on-topic accuracy, and the share of off-topic texts turned away.

    python -m benchmarks.off_topic [--rate 0.02] [--method head] [--split dev] [--data-dir FOLDER]

The server sees only the on-topic training rows. A text that is turned away counts as wrong.
"""

import argparse
import statistics

from benchmarks.accuracy import Trial, answers, score
from benchmarks.harness import serve, table
from tests.support.calls import finish, ok, upload

MODEL = "clinc"


def train(client, trial, arguments):
    body = {
        "name": MODEL,
        "dataset": upload(client, trial.training_rows(arguments.seed).write_csv()),
        "off_topic_rate": arguments.rate,
        "method": arguments.method,
        "seed": arguments.seed,
    }
    job = finish(client, client.post("/v1/classifiers", json=body), seconds=86_400)
    assert job["status"] == "succeeded", job["error"]


def percent_turned_away(results):
    return f"{statistics.fmean(result['abstained'] == 'off_topic' for result in results):.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=float, default=0.02)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data-dir", help="keep the model here, or score the one that is here")
    arguments = parser.parse_args()
    trial = Trial("clinc150", f"{arguments.split}.csv")
    on_topic, off_topic = trial.read(trial.test), trial.read(f"off-topic-{trial.test}")
    with serve(data_dir=arguments.data_dir) as server, server.client() as client:
        if client.get(f"/v1/models/{MODEL}").status_code == 404:
            train(client, trial, arguments)
        report = ok(client.get(f"/v1/models/{MODEL}/report"))
        kept, others = answers(client, MODEL, on_topic), answers(client, MODEL, off_topic)
    _, accuracy = score([{"label": result["label"] or ""} for result in kept], on_topic)
    row = {
        "Method": report["method"],
        "`off_topic_rate`": report["off_topic"]["rate"],
        "On-topic accuracy": f"{accuracy:.1%}",
        "On topic, turned away": percent_turned_away(kept),
        "Off-topic recall": percent_turned_away(others),
    }
    table(row, [row.values()], f"CLINC150's {arguments.split} rows")


if __name__ == "__main__":
    main()
