"""A text is planted everywhere, erased, and then looked for in every file and in a backup."""

import fcntl
import io
import os
import re
import subprocess
import tarfile
import zipfile

import polars as pl
import pytest
from safetensors.numpy import load

from tests.support.calls import finish, ok, refusal, upload
from tests.support.classifiers import as_csv, classify, labelled, report
from tests.support.server import HEADWATER, environment, until
from tests.support.taggers import as_conll, tagged_sentences

STRING = "Qzélise"
# In any case, in either Unicode form, and escaped in JSON.
PLANTED = re.compile(rb"(?i)qz(\xc3[\x89\xa9]|e\xcc\x81|\\+u00[ce]9|e\\+u0301)lise")
SPELLINGS = [STRING, "QZÉLISE", "qze\u0301lise"]
ASYNC = {"Prefer": "respond-async"}


def holds(content):
    if content.startswith(b"PAR1"):
        content += pl.read_parquet(content).write_csv().encode()
    return bool(PLANTED.search(content))


def holders(folder):
    return [path for path in folder.rglob("*") if path.is_file() and holds(path.read_bytes())]


def run(client, route, body):
    job = finish(client, client.post(f"/v1/{route}", json=body, headers=ASYNC))
    assert job["status"] == "succeeded", job["error"]
    return job["result"]


def erase(client, containing, **options):
    return run(client, "erasures", {"containing": containing} | options)


def rows_of(client, dataset):
    return ok(client.get(f"/v1/datasets/{dataset}/rows", params={"limit": 1000}))["rows"]


def reference_size(client, model):
    archive = zipfile.ZipFile(io.BytesIO(client.get(f"/v1/models/{model}/download").content))
    return len(load(archive.read("checks/reference.safetensors"))["vectors"])


def plant(client):
    """Returns the data set of texts."""
    rows = [row | {"from": "shop", "n": at} for at, row in enumerate(labelled(80))]
    for at in range(21):
        rows[at]["text"] += f" {SPELLINGS[at % 3]}" * (at % 2 == 0)
    rows[0]["label"], rows[31]["label"] = "y", "x"  # wrong, so that the report quotes them
    rows[30]["from"] = STRING
    rows[40]["n"] = f"ask {STRING}"
    texts = upload(client, f"Export for {STRING}\n\n{as_csv(rows)}", name=f"{STRING}.csv")
    head = {"dataset": texts, "base": "tiny-encoder", "method": "head"}
    run(client, "classifiers", head | {"name": "folded", "folds": 3})
    run(
        client,
        "classifiers",
        head | {"name": "clean", "dataset": upload(client, as_csv(labelled(40, seed=5)))},
    )
    run(client, "bulk/classify", {"model": "folded", "dataset": texts})
    run(client, "evaluations", {"model": "clean", "dataset": texts, "by": "from"})
    run(
        client,
        "language-models",
        {"name": "bytes", "dataset": texts, "method": "ngram", "tokens": "byte"},
    )
    where = [{"column": "from", "op": "ne", "value": STRING}]
    fit = {"name": "fit", "dataset": texts, "formula": "label ~ 1", "family": "binomial"}
    run(client, "regressions", fit | {"where": where})
    sentences = [
        [(STRING, "B-PET"), *one] if at < 20 else one for at, one in enumerate(tagged_sentences(50))
    ]
    tagger = {
        "name": "pets",
        "dataset": upload(client, as_conll(sentences)),
        "base": "tiny-encoder",
    }
    run(client, "taggers", tagger | {"epochs": 0.2})

    ok(client.post("/v1/models/folded/suggestions", json={"dataset": texts, "label_column": None}))
    for label in "xy":
        items = [{"text": f"from {STRING}", "label": label}, {"text": "kept", "label": label}]
        ok(client.post("/v1/models/folded/labels", json={"items": items, "labeller": STRING}))
    ok(client.put("/v1/models/folded/monitoring", json={"keep_text": True}))
    classify(client, "folded", [f"{SPELLINGS[1]} wrote", "also kept"])
    return texts


@pytest.mark.slow
def test_a_text_is_erased_everywhere_even_if_the_worker_dies(
    start_server, database, tiny, tmp_path
):
    server = start_server(f"--model=tiny-encoder={tiny['tiny-encoder']}", env=database)
    with server.client() as client:
        texts = plant(client)
        before, folds = rows_of(client, texts), ok(client.get("/v1/models/folded/splits"))["folds"]
        answers, vectors = classify(client, "clean", "x a b"), reference_size(client, "folded")

        dry = erase(client, STRING, dry_run=True)
        gone = [*range(1, 22, 2), 31, 41]
        assert [one["rows"] for one in dry["datasets"] if one["id"] == texts] == [gone]
        assert dry["texts"] == 2 * len(gone) + 20 + 2 + 1
        trained = {one["model"]: one["evidence"] for one in dry["versions"]}
        assert trained == {"folded": "text", "bytes": "text", "pets": "text", "fit": "dataset"}
        assert rows_of(client, texts) == before and holders(server.data_dir)

        body = {"name": "long", "dataset": texts, "method": "lstm", "epochs": 1000, "width": 32}
        body |= {"batch_size": 1, "dev_fraction": 0}  # so that it runs for minutes
        running = ok(client.post("/v1/language-models", json=body), 202)["id"]
        until(lambda: (ok(client.get(f"/v1/jobs/{running}"))["progress"] or {}).get("step"))
        # A reader of the old files holds the erasure up after its commit, and then it is killed.
        table = next(path for path in holders(server.data_dir) if path.suffix == ".parquet")
        fcntl.flock(reader := os.open(table.parents[1], os.O_RDONLY), fcntl.LOCK_SH)
        key = {"Idempotency-Key": "once"}
        job = ok(client.post("/v1/erasures", json={"containing": STRING}, headers=key), 202)
        until(lambda: len(rows_of(client, texts)) < len(before))
        server.kill()
        os.close(reader)

    log, server = (
        server.log,
        start_server(f"--model=tiny-encoder={tiny['tiny-encoder']}", env=database),
    )
    with server.client() as client:
        job = finish(client, job)
        assert job["status"] == "succeeded" and job["attempts"] == 2, job
        result = job["result"]
        assert result["restarted_jobs"] == [running], ok(client.get(f"/v1/jobs/{running}"))
        for field in ("texts", "datasets", "labels", "traffic", "reports", "versions"):
            assert result[field] == dry[field], field
        assert not holders(server.data_dir)
        until(lambda: ok(client.get(f"/v1/jobs/{running}"))["attempts"] == 2)
        ok(client.post(f"/v1/jobs/{running}/cancel"))

        after = rows_of(client, texts)
        assert after == [row for at, row in enumerate(before, 1) if at not in gone]
        repaired = ok(client.get("/v1/models/folded/splits"))["folds"]
        for old, new in zip(folds, repaired, strict=True):
            assert [after[n - 1] for n in new] == [before[n - 1] for n in old if n not in gone]
        assert (suspects := report(client, "folded")["mislabeled"])
        assert all(after[one["row"] - 1]["text"] == one["text"] for one in suspects)
        offered = {"dataset": texts, "label_column": None}
        for one in ok(client.post("/v1/models/folded/suggestions", json=offered))["results"]:
            assert after[one["row"] - 1]["text"] == one["text"]
        assert reference_size(client, "folded") == vectors - len(gone)
        assert classify(client, "clean", "x a b") == answers
        assert [one["text"] for one in ok(client.get("/v1/models/folded/labels"))["data"]] == [
            "kept"
        ]
        assert len(ok(client.get("/v1/models/folded/traffic/texts"))["data"]) == 1
        assert ok(client.get(f"/v1/datasets/{texts}"))["columns"][3]["stray"] == 0
        actions = [entry["action"] for entry in ok(client.get("/v1/history"))["data"]]
        assert actions.count("erase_texts") == 1
        version = run(client, "models/folded/retrain", {})["version"]
        assert report(client, f"folded@{version}")["data"]["train_rows"] == len(after) + 1

    backup = [*HEADWATER, "backup", tmp_path / "backup.tar", "--data-dir", server.data_dir]
    subprocess.run(backup, env=environment(**database), check=True)
    with tarfile.open(tmp_path / "backup.tar") as archive:
        assert not [one.name for one in archive if holds(archive.extractfile(one).read())]
    assert not holds((log + server.log).encode())


def test_a_short_or_common_string_needs_force(client):
    for string, param in [(" \n", "containing"), (" ab ", "force")]:
        assert refusal(client.post("/v1/erasures", json={"containing": string}))["param"] == param
    dataset = upload(client, as_csv([{"text": f"qzcommon {at}", "n": at} for at in range(101)]))
    job = finish(client, client.post("/v1/erasures", json={"containing": "qzcommon"}))
    assert job["error"]["code"] == "erasure_too_broad" and len(rows_of(client, dataset)) == 101
    assert erase(client, "qzcommon", force=True)["datasets"][0]["deleted"]
    assert client.get(f"/v1/datasets/{dataset}").status_code == 404


@pytest.mark.slow
def test_versions_are_named_as_far_as_can_be_known_after_their_data_are_deleted(client, server):
    from typer.testing import CliRunner

    from headwater.cli.main import app

    rows = [row | {"g": "ab"[at % 2], "y": at} for at, row in enumerate(labelled(60))]
    rows[0] |= {"text": "qzwhole x x x a", "g": "qzwhole"}
    dataset = upload(client, as_csv(rows))
    head = {"base": "tiny-encoder", "method": "head", "folds": 3}
    words = {"method": "ngram", "tokens": "word", "dev_fraction": 0, "test_fraction": 0}
    run(client, "classifiers", {"name": "erased-head", "dataset": dataset} | head)
    run(client, "language-models", {"name": "erased-words", "dataset": dataset} | words)
    run(client, "regressions", {"name": "erased-fit", "dataset": dataset, "formula": "y ~ g"})
    assert client.delete(f"/v1/datasets/{dataset}").status_code == 204

    part = erase(client, "qzwhole", dry_run=True)
    holding = {one["model"]: one["holds"] for one in part["versions"]}
    assert holding == {"erased-words": ["vocabulary"], "erased-fit": ["levels"]}
    assert "erased-head@1" in part["unknown_versions"]
    whole = erase(client, rows[0]["text"], dry_run=True)["versions"]
    assert {one["model"] for one in whole if one["trained_on"]} == {"erased-head", "erased-words"}
    done = CliRunner().invoke(app, ["erase", "--dry-run", "--url", server.url], input="qzwhole\n")
    assert done.exit_code == 0 and "erased-words@1" in done.output, done.output
