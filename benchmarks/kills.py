"""kill -9 at random moments, while real jobs train: is any job lost, or published in part?

Every job has one recipe, so every version must have the weights of the first, unbroken run.
It follows HEADWATER_DATABASE_URL, which must then name an empty database.
"""

import argparse
import hashlib
import io
import os
import random
import tempfile
import time
import zipfile

from benchmarks.harness import table
from tests.support.calls import finish, ok, upload
from tests.support.journey import REVIEWS, classify, submit, train
from tests.support.server import Server, until
from tests.support.tiny_models import tiny_models


def weights(client, model):
    archive = zipfile.ZipFile(io.BytesIO(client.get(f"/v1/models/{model}/download").content))
    names = sorted(name for name in archive.namelist() if name.endswith(".safetensors"))
    return hashlib.sha256(b"".join(map(archive.read, names))).hexdigest()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    kills, chance = parser.parse_args().kills, random.Random(0)
    env = {
        "HEADWATER_CHECKPOINT_SECONDS": 0.05,
        "HEADWATER_DATABASE_URL": os.environ.get("HEADWATER_DATABASE_URL", ""),
    }
    flag = f"--model=tiny-encoder={tiny_models()['tiny-encoder']}"
    with tempfile.TemporaryDirectory() as data:
        server, jobs, whole = Server(flag, data_dir=data, env=env), [], 0
        try:
            client = server.client()
            recipe = {
                "method": "finetune",
                "epochs": 15,
                "early_stopping": False,
                "promote": "always",
            }
            recipe["dataset"] = upload(client, REVIEWS)
            train(client, "unbroken", **recipe)
            train(client, "unbroken", **recipe)

            def one_job():
                """The shortest so far, so that a kill seldom finds the worker idle."""
                done = ok(client.get("/v1/jobs?status=succeeded&limit=1000"))["data"]
                return min(job["finished"] - job["started"] for job in done)

            def steps():
                listed = ok(client.get("/v1/jobs?limit=1000"))["data"]
                return {(job["id"], (job["progress"] or {}).get("step")) for job in listed}

            for _ in range(kills):
                waiting = len(ok(client.get("/v1/jobs?status=queued"))["data"])
                jobs += [submit(client, "killed", **recipe) for _ in range(3 - waiting)]
                if chance.random() < 0.9:  # otherwise, while the worker starts
                    seen = steps()
                    until(lambda seen=seen: any(step for _, step in steps() - seen))
                time.sleep(chance.uniform(0, 1.2 * one_job()))
                if chance.random() < 0.8:
                    server.worker().kill()
                else:
                    server.kill()
                    server, whole = Server(flag, data_dir=data, env=env), whole + 1
                    client = server.client()

            ended = [finish(client, job) for job in jobs]
            versions = [v["version"] for v in ok(client.get("/v1/models/killed"))["versions"]]
            expected = weights(client, "unbroken"), classify(client, "unbroken")["results"]
            same = sum(
                (weights(client, f"killed@{v}"), classify(client, f"killed@{v}")["results"])
                == expected
                for v in versions
            )
        finally:
            server.kill()
    published = sorted(job["result"]["version"] for job in ended if job["status"] == "succeeded")
    table(
        [
            "Kills",
            "Of the whole service",
            "Jobs",
            "Restarts",
            "Succeeded",
            "Versions",
            "Equal to an unbroken run",
        ],
        [
            [
                kills,
                whole,
                len(jobs),
                sum(job["attempts"] - 1 for job in ended),
                len(published),
                len(versions),
                same,
            ]
        ],
        "Kills at random moments",
    )
    assert published == versions and len(jobs) == same == len(versions)


if __name__ == "__main__":
    main()
