"""CLINC150 with `off_topic_rate`: on-topic accuracy, and the share of off-topic texts turned away.

    python -m benchmarks.off_topic [--rate 0.02] [--method head] [--split dev] [--seed 0]

The server sees only the on-topic training rows. A text that is turned away counts as wrong.
"""

import argparse
import statistics
import time

from benchmarks.accuracy import Trial, answers, score
from benchmarks.harness import serve, table
from tests.support.calls import finish, ok, upload


def percent_turned_away(results):
    return f"{statistics.fmean(result['abstained'] == 'off_topic' for result in results):.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=float, default=0.02)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data-dir", help="keep the trained model in this folder")
    arguments = parser.parse_args()
    trial = Trial("clinc150", f"{arguments.split}.csv")
    on_topic, off_topic = trial.read(trial.test), trial.read(f"off-topic-{trial.test}")
    with serve(data_dir=arguments.data_dir) as server, server.client() as client:
        body = {
            "name": "intents",
            "dataset": upload(client, trial.training_rows(arguments.seed).write_csv()),
            "off_topic_rate": arguments.rate,
            "method": arguments.method,
            "seed": arguments.seed,
        }
        began = time.monotonic()
        job = finish(client, client.post("/v1/classifiers", json=body), seconds=86_400)
        seconds = time.monotonic() - began
        assert job["status"] == "succeeded", job["error"]
        rows = []
        for version in range(1, job["result"]["version"] + 1):  # `auto` first publishes a head
            model = f"intents@{version}"
            report = ok(client.get(f"/v1/models/{model}/report"))
            kept, others = answers(client, model, on_topic), answers(client, model, off_topic)
            _, accuracy = score([{"label": result["label"] or ""} for result in kept], on_topic)
            shares = [percent_turned_away(results) for results in (kept, others)]
            rows.append(
                [report["method"], report["data"]["train_rows"], f"{accuracy:.1%}", *shares]
            )
    header = ["Method", "Rows", "On-topic accuracy", "On topic, turned away", "Off-topic recall"]
    table(header, rows, f"CLINC150 {arguments.split} at {arguments.rate:g}, in {seconds:.0f} s")


if __name__ == "__main__":
    main()
