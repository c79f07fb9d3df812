"""What training and serving classifiers cost, over HTTP.

python -m benchmarks.classifiers first-version memory heads
"""

import argparse
import time

from benchmarks.accuracy import SETS, answers, score
from benchmarks.harness import serve, table
from tests.support.calls import finish, ok, upload
from tests.support.server import until

MB = 1e6


def first_version():
    """From the request to the first answer of the head that `auto` publishes first."""
    trial = SETS["banking77"]
    with serve() as server, server.client() as client:
        dataset = upload(client, trial.read("train.csv").write_csv())
        began = time.monotonic()
        job = ok(client.post("/v1/classifiers", json={"name": "bank", "dataset": dataset}), 202)
        question = {"model": "bank", "inputs": "Where is my card?"}
        until(lambda: client.post("/v1/classify", json=question).is_success, 600, pause=0.25)
        seconds = time.monotonic() - began
        client.post(f"/v1/jobs/{job['id']}/cancel")
        test = trial.read(trial.test)
        _, value = score(answers(client, "bank@1", test), test)
    header = ["Seconds", "Test accuracy"]
    table(header, [[seconds, value]], "The first usable Banking77 version")


def memory():
    """The worker's peak, in batches of 32, on the subjectivity set's 2,500 longest sentences."""
    rows = SETS["subj"].read("train.csv")
    rows = rows[rows["text"].str.len_chars().arg_sort(descending=True)[:2500]]
    options = {"method": "finetune", "batch_size": 32}
    with serve(env={"HEADWATER_CHECKPOINT_SECONDS": 20}) as server, server.client() as client:
        body = {"name": "subj", "dataset": upload(client, rows.write_csv()), "epochs": 1}
        job = ok(client.post("/v1/classifiers", json=body | options), 202)
        worker, peak = server.worker(), 0
        while ok(client.get(f"/v1/jobs/{job['id']}"))["status"] in ("queued", "running"):
            for _ in range(50):
                peak = max(peak, worker.memory_info().rss)
                time.sleep(0.02)
        assert finish(client, job)["status"] == "succeeded"
    table(["Worker's peak, MB"], [[peak / MB]], "Fine-tuning MiniLM")


def heads(count=100):
    """Each head has Banking77's 77 classes. The same server is started with one, and with all."""
    trial, resident = SETS["banking77"], {}
    rows = trial.read("train.csv").group_by("label", maintain_order=True).head(2)
    options = {"method": "head", "folds": 2}
    with serve() as trainer, trainer.client() as client:
        dataset = upload(client, rows.write_csv())
        for made in range(1, count + 1):
            body = {"name": f"head-{made}", "dataset": dataset, "seed": made} | options
            assert (
                finish(client, client.post("/v1/classifiers", json=body))["status"] == "succeeded"
            )
            if made not in (1, count):
                continue
            with serve("--no-worker", data_dir=trainer.data_dir) as server, server.client() as user:
                for turn in range(count):
                    answers(user, f"head-{turn % made + 1}", rows.head(8))
                resident[made] = server.memory() / MB
    table(
        ["One head, MB", f"{count} heads, MB", "Difference"],
        [[round(resident[1]), round(resident[count]), resident[count] - resident[1]]],
        "Heads on one frozen encoder",
    )


PARTS = {"first-version": first_version, "memory": memory, "heads": heads}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    for part in parser.parse_args().parts:
        PARTS[part]()
