"""Freezes what this release stores, for later releases to open: `python -m tests.releases.record`.

Run it once for each release that changes a stored format. A recorded archive never changes.
"""

import json
import shutil
import sqlite3
import subprocess
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from headwater import __version__
from headwater.settings import Settings
from headwater.storage.store import Storage
from tests.support.calls import finish, ok, upload
from tests.support.journey import HOUSES, REVIEWS, ROOT, submit, train
from tests.support.server import HEADWATER, Server, environment, until
from tests.support.tiny_models import tiny_models

TEXT = "A lovely kettle, but it broke."


def fill(client):
    """One of each thing that can be stored. Returns calls whose answers must not change."""
    houses, reviews = upload(client, HOUSES), upload(client, REVIEWS)
    calls = [["GET", f"/v1/datasets/{houses}/rows", None]]
    formula = "sold_fast ~ log(area) + poly(age, 2) + district"
    fit = {"dataset": houses, "formula": formula, "family": "binomial"}
    ok(client.post("/v1/regressions", json=fit | {"name": "houses"}))
    row = {"area": 80, "age": 9, "district": "suburb"}
    calls += [["POST", "/v1/predict", {"model": "houses", "rows": [row]}]]
    calls += [["GET", "/v1/regressions/houses", None]]
    for method in ("head", "finetune", "cnn"):
        train(
            client, method, dataset=reviews, method=method, epochs=None if method == "head" else 1
        )
        calls += [["POST", "/v1/classify", {"model": method, "inputs": TEXT}]]
        calls += [["GET", f"/v1/models/{method}/report", None]]
    for method, size in LANGUAGE_MODELS.items():
        body = {"name": method, "dataset": reviews, "method": method} | size
        assert finish(client, client.post("/v1/language-models", json=body))["result"]
        calls += [["POST", "/v1/score", {"model": method, "inputs": TEXT, "detail": "totals"}]]
    calls += fill_more(client, houses)
    answers = [[*call, ok(client.request(*call[:2], json=call[2]))] for call in calls]

    long = {"method": "finetune", "epochs": 30, "early_stopping": False}
    running = submit(client, "resumed", dataset=reviews, **long)
    on_reviews = {"dataset": reviews, "model": "head"}
    for route, body in [
        ("regressions", fit | {"name": "queued"}),
        ("language-models", {"name": "ngram", "dataset": reviews, "method": "ngram"}),
        ("evaluations", on_reviews | {"include_trained": True}),
        ("bulk/classify", on_reviews),
        ("bulk/classify", on_reviews | {"dataset": upload(client, "text\n" + "a kettle\n" * 1024)}),
    ]:
        ok(client.post(f"/v1/{route}", json=body, headers={"Prefer": "respond-async"}), 202)
    until(lambda: (ok(client.get(f"/v1/jobs/{running['id']}"))["progress"] or {}).get("step"))
    return answers


def fill_more(client, houses):
    """A mixed model, a tagger, a fast stage, a label, monitoring and a key."""
    row = {"area": 80, "age": 9, "district": "suburb"}
    fit = {"name": "mixed", "dataset": houses, "formula": "price ~ area + (1 | district)"}
    ok(client.post("/v1/regressions", json=fit))
    orders = upload(client, ROOT / "examples" / "orders.jsonl")
    tagger = {"name": "tagger", "dataset": orders, "base": "tiny-encoder", "epochs": 1}
    assert finish(client, client.post("/v1/taggers", json=tagger))["result"]
    inbox = [f"{kind} {word} {n},{kind}" for kind in "ab" for word in "xyz" for n in range(100)]
    train(
        client,
        "fast",
        dataset=upload(client, "\n".join(["text,label", *inbox])),
        method="head",
        fast=True,
    )
    label = ok(client.post("/v1/classify", json={"model": "head", "inputs": TEXT}))["results"][0]
    ok(
        client.post(
            "/v1/models/head/labels", json={"items": [{"text": TEXT, "label": label["label"]}]}
        )
    )
    ok(client.put("/v1/models/fast/monitoring", json={"keep_text": True}))
    ok(client.post("/v1/keys", json={"name": "student", "role": "member"}), 201)
    return [
        ["POST", "/v1/predict", {"model": "mixed", "rows": [row]}],
        [
            "POST",
            "/v1/regressions/effects",
            {"model": "houses", "kind": "means", "variable": "district"},
        ],
        ["POST", "/v1/tag", {"model": "tagger", "inputs": TEXT}],
        ["GET", "/v1/models/fast/report", None],
        ["GET", "/v1/models/fast/monitoring", None],
        ["GET", "/v1/models/head/labels", None],
        ["GET", "/v1/keys", None],
        ["GET", "/v1/history?model=head", None],
    ]


LANGUAGE_MODELS = {
    "ngram": {},
    "lstm": {"epochs": 1, "width": 32, "layers": 1},
    "scratch": {"epochs": 1, "width": 32, "layers": 1},
}


def main():
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        data = root / "data"
        with closing(Storage(Settings(data_dir=data))) as storage:
            base = tiny_models()["tiny-encoder"]
            storage.registry.publish("tiny-encoder", "encoder", base, {}, promote=True)
        env = {
            "HEADWATER_CHECKPOINT_SECONDS": 0.1,
            "HEADWATER_BULK_PART_BATCHES": 1,
            "HEADWATER_API_KEY": "admin",
        }
        with (
            Server("--precision=fp32", data_dir=data, env=env) as server,
            server.client() as client,
        ):
            (root / "answers.json").write_text(json.dumps(fill(client)))
        backup = [*HEADWATER, "backup", root / "backup.tar", "--data-dir", data]
        subprocess.run(backup, env=environment(), check=True)
        with closing(sqlite3.connect(data / "headwater.db")) as database:
            database.execute("VACUUM")
        shutil.rmtree(data / "workers")
        with tarfile.open(Path(__file__).with_name(f"{__version__}.tar.xz"), "x:xz") as archive:
            for name in ("answers.json", "backup.tar", "data"):
                archive.add(root / name, name)


if __name__ == "__main__":
    main()
