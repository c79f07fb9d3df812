"""Marked cells are planted in data sets, and then looked for in every reply, file and backup."""

import random
import subprocess

import pytest

from tests.support.calls import files_holding, finish, ok, upload
from tests.support.classifiers import as_csv, classify, labelled, train
from tests.support.server import HEADWATER, Server, environment, until

KEYS = {"HEADWATER_API_KEY": "a" * 32, "HEADWATER_INFERENCE_KEY": "i" * 32}
GUEST = {"Authorization": f"Bearer {KEYS['HEADWATER_INFERENCE_KEY']}"}
# In any cell that a model does not need in order to answer.
MARK = "qzmark"
# In the levels of a factor, which a stored fit needs.
LEVEL = "qzlevel"
# In texts that are classified or labelled, and are in no data set.
SENT = "qzsent"
MODELS = ["held-out", "folded", "counted", "fit", "job-fit"]


def texts(seed):
    rows = [
        {"text": f"{row['text']} {MARK}", "label": row["label"], "shop": f"{MARK}{at % 2}"}
        for at, row in enumerate(labelled(60, seed=seed))
    ]
    rows[0]["label"] = "y"  # wrong, so that the report quotes the row
    return f"Export of {MARK}\n\n{as_csv(rows)}"


def numbers():
    generator = random.Random(0)
    rows = [
        {"y": generator.random(), "x": at, "g": f"{LEVEL}{'abc'[at % 3]}", "note": f"{MARK}{at}"}
        for at in range(30)
    ]
    return f"Export of {MARK}\n\n{as_csv(rows)}"


@pytest.fixture(scope="module")
def planted(tiny, tmp_path_factory):
    """A server with a model of each kind and an evaluation, all on marked data."""
    flag, data = f"--model=tiny-encoder={tiny['tiny-encoder']}", tmp_path_factory.mktemp("planted")
    with Server(flag, data_dir=data, env=KEYS) as server, server.client() as admin:
        rows, test, other = (upload(admin, texts(seed)) for seed in range(3))
        head = {"dataset": rows, "base": "tiny-encoder", "method": "head"}
        fit = {
            "dataset": upload(admin, numbers()),
            "formula": f'y ~ x + factor(g, ref="{LEVEL}b")',
            "where": [{"column": "note", "op": "ne", "value": f"{MARK}3"}],
        }
        ok(admin.post("/v1/regressions", json=fit | {"name": "fit"}))
        for route, body in [
            ("classifiers", head | {"name": "held-out", "test_dataset": test}),
            ("classifiers", head | {"name": "folded", "folds": 3}),
            ("evaluations", {"model": "folded", "dataset": other, "by": "shop"}),
            ("language-models", {"name": "counted", "dataset": rows, "method": "ngram"}),
            ("regressions", fit | {"name": "job-fit"}),
        ]:
            job = admin.post(f"/v1/{route}", json=body, headers={"Prefer": "respond-async"})
            assert (job := finish(admin, job))["status"] == "succeeded", job["error"]
        yield server


def replies(client):
    """What the routes that any key may call say about the models."""
    found = [client.get(path) for path in ("/v1/models", "/readyz", "/metrics")]
    for name in MODELS:
        found += [client.get(f"/v1/models/{name}{part}") for part in ("", "/report", "@9")]
    rows = [{"x": 1, "g": "unseen"}, {"x": 1e9, "g": None}, {"x": "one", "g": 3}]
    for name in MODELS:
        found.append(client.post("/v1/predict", json={"model": name, "rows": rows[:2]}))
        found.append(client.post("/v1/predict", json={"model": name, "rows": rows[2:]}))
        found.append(client.post("/v1/classify", json={"model": name, "inputs": "a b"}))
    assert all(reply.status_code < 500 for reply in found)
    return "\n".join(reply.text for reply in found)


def test_no_cell_and_no_path_reaches_the_inference_key(planted, tiny):
    with planted.client() as admin, planted.client(headers=GUEST) as guest:
        for secret in (MARK, LEVEL, str(tiny["tiny-encoder"].resolve())):
            assert secret in replies(admin)
            assert secret not in replies(guest)
        codes = [
            [notice["code"] for notice in ok(client.get("/v1/models/folded/report"))["notices"]]
            for client in (admin, guest)
        ]
        assert "title_skipped" in codes[0]
        assert codes[1] == codes[0]
    assert MARK not in planted.log


@pytest.mark.parametrize("deleted", ["one by one", "all", "expired", "model"])
def test_traffic_and_labels_are_hidden_from_the_inference_key_and_erased(planted, deleted):
    name = "held-out" if deleted != "model" else "brief"
    model, sent = f"/v1/models/{name}", [f"{SENT} {at} x a" for at in range(60)]

    def holders():
        return files_holding(planted.data_dir, [SENT.encode()])

    with planted.client() as admin, planted.client(headers=GUEST) as guest:
        if deleted == "model":
            train(admin, name, labelled(40))
        ok(admin.put(f"{model}/monitoring", json={}))
        classify(guest, name, sent)
        assert ok(admin.get(f"{model}/traffic"))["count"] >= len(sent)
        assert not holders()

        ok(admin.put(f"{model}/monitoring", json={"keep_text": True}))
        ids = [result["prediction_id"] for result in classify(guest, name, sent[:3])]
        items = [{"prediction_id": ids[0], "label": "x"}, {"text": f"{SENT} y", "label": "y"}]
        labels = ok(admin.post(f"{model}/labels", json={"items": items}))["ids"]
        assert SENT in admin.post(f"{model}/suggestions", json={"traffic": True}).text
        if deleted in ("all", "model"):
            job = finish(admin, admin.post(f"{model}/retrain", json={"promote": "always"}))
            assert job["status"] == "succeeded", job["error"]
        for part in ("traffic/texts", "labels", "labels/download"):
            assert SENT in admin.get(f"{model}/{part}").text
            assert guest.get(f"{model}/{part}").status_code == 403
        assert SENT not in f"{replies(guest)} {guest.get(f'{model}/report').text}"
        assert holders()

        paths = {
            "one by one": [f"/labels/{id}" for id in labels]
            + [f"/traffic/texts/{id}" for id in ids],
            "all": ["/labels?force=true", "/traffic/texts"],
            "expired": ["/labels?force=true"],
            "model": ["?force=true"],
        }
        assert all(admin.delete(model + path).is_success for path in paths[deleted])
        if deleted == "expired":
            ok(admin.put(f"{model}/monitoring", json={"keep_text": True, "keep_days": 2 / 86_400}))
            classify(guest, name, sent)
            assert SENT in admin.get(f"{model}/traffic/texts").text
        until(lambda: not holders(), 10)
        admin.put(f"{model}/monitoring", json={"sample": 0})
    assert SENT not in planted.log


def test_deleting_data_sets_erases_their_texts_and_the_models_still_answer(planted, tmp_path):
    def answers():
        rows = [{"x": 2, "g": f"{LEVEL}a"}]
        return [
            classify(admin, "held-out", "x a b"),
            classify(admin, "folded", "y a b"),
            ok(admin.post("/v1/score", json={"model": "counted", "inputs": "x a b"})),
            ok(admin.post("/v1/predict", json={"model": "fit", "rows": rows})),
            ok(admin.get("/v1/regressions/job-fit"))["coefficients"],
            ok(admin.get("/v1/models/folded/report"))["metrics"],
        ]

    def holders():
        # A language model's vocabulary is learned from its text, and is part of the model.
        files = files_holding(planted.data_dir, [MARK.encode()])
        return [file for file in files if file.name != "tokenizer.json"]

    with planted.client() as admin:
        before = answers()
        assert holders()
        for dataset in ok(admin.get("/v1/datasets"))["data"]:
            assert admin.delete(f"/v1/datasets/{dataset['id']}").status_code == 204
        until(lambda: not holders(), 10)
        assert answers() == before
        jobs = [ok(admin.get(f"/v1/jobs/{j['id']}")) for j in ok(admin.get("/v1/jobs"))["data"]]
        assert all(job["result"]["metrics"] for job in jobs)
        assert MARK not in f"{jobs} {replies(admin)} {admin.get('/v1/regressions/fit').text}"
        ok(admin.delete("/v1/models/counted?force=true"))

    backup = [*HEADWATER, "backup", tmp_path / "backup.tar", "--data-dir", planted.data_dir]
    subprocess.run(backup, env=environment(), check=True)
    assert files_holding(tmp_path, [LEVEL.encode()])
    assert not files_holding(tmp_path, [MARK.encode()])
