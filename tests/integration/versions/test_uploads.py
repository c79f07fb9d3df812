"""A version's download is uploaded again, whole or tampered with."""

import hashlib
import io
import json
import random
import stat
import zipfile

import pytest

from tests.support.calls import finish, ok, refusal, upload
from tests.support.classifiers import as_csv, classify, labelled, report, train
from tests.support.taggers import as_conll, tagged_sentences

MANIFEST = "headwater-download.json"
ASYNC = {"Prefer": "respond-async"}
TEXTS = ["a b x x x", "y y y h g f e d c b a", "hello"]


def download(client, model):
    return client.get(f"/v1/models/{model}/download").content


def files_of(archive):
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def zipped(files, *, rehash=True, compression=zipfile.ZIP_STORED):
    files = {name: content for name, content in files.items() if content is not None}
    if rehash:
        names = {getattr(name, "filename", name): content for name, content in files.items()}
        hashes = {n: hashlib.sha256(c).hexdigest() for n, c in names.items() if n != MANIFEST}
        files[MANIFEST] = with_fields(files[MANIFEST], files=hashes)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def with_fields(content, **fields):
    return json.dumps(json.loads(content) | fields).encode()


def send(client, name, archive, **options):
    return client.post(f"/v1/models/{name}/versions", content=archive, params=options)


def run(client, response):
    job = finish(client, response)
    assert job["status"] == "succeeded", job["error"]
    return job["result"]


def copy(client, model, name, **options):
    return run(client, send(client, name, download(client, model), **options))


def assert_same_report(client, model, name):
    theirs, ours = report(client, model), report(client, name)
    assert (
        ours["uploaded"]["model"] == model and ours["uploaded"]["promotion"] == theirs["promotion"]
    )
    for field in theirs.keys() - {"model", "promotion", "uploaded", "mislabeled", "mistakes"}:
        assert ours[field] == theirs[field], field


@pytest.fixture(scope="module")
def staged(client):
    rows = [row | {"text": f"{row['text']} qzstaged"} for row in labelled(300)]
    options = {"off_topic_rate": 0.1, "fast": True, "dev_fraction": 0.4}
    return train(client, "up-head", rows, **options)


def test_a_frozen_head_keeps_its_answers_report_and_safeguards_and_shares_its_base(client, staged):
    files = files_of(download(client, "up-head"))
    assert not any(b"qzstaged" in content for content in files.values())
    result = copy(client, "up-head", "up-head-copy")
    assert result["promotion"]["promoted"] and result["encoder"]["name"] == "tiny-encoder"
    assert classify(client, "up-head-copy", TEXTS) == classify(client, "up-head", TEXTS)
    assert_same_report(client, "up-head", "up-head-copy")
    assert not ok(client.put("/v1/models/up-head-copy/monitoring", json={}))["notices"]
    body = {"model": "up-head-copy", "dataset": report(client, "up-head")["data"]["dataset"]}
    assert run(client, client.post("/v1/evaluations", json=body))["trained_rows"] >= 150
    history = ok(client.get("/v1/history", params={"model": "up-head-copy"}))["data"]
    assert [entry["action"] for entry in history][-2:] == ["promote", "upload_version"]


def test_a_head_whose_base_is_not_served_keeps_its_own_copy(client, staged):
    files = files_of(download(client, "up-head"))
    elsewhere = {"name": "absent", "version": 1, "source": "/etc", "revision": "other"}
    files[MANIFEST] = with_fields(files[MANIFEST], encoder=elsewhere)
    assert run(client, send(client, "up-head-alone", zipped(files)))["encoder"] is None
    ours, theirs = (classify(client, name, TEXTS) for name in ("up-head-alone", "up-head"))
    for one, other in zip(ours, theirs, strict=True):
        assert one["label"] == other["label"] and one["probs"] == pytest.approx(other["probs"])


def test_an_upload_goes_live_only_if_it_is_shown_to_be_no_worse(client, staged):
    def swapped(rows):
        return [row | {"label": "x" if row["label"] == "y" else "y"} for row in rows]

    train(client, "up-live", labelled(200, seed=1), dev_fraction=0.4)
    train(client, "up-staging", swapped(labelled(200, seed=2)), dev_fraction=0.4)
    worse = copy(client, "up-staging", "up-live")["promotion"]
    assert not worse["promoted"] and worse["new_score"] < 0.5 < worse["live_score"]
    assert copy(client, "up-live@1", "up-live")["promotion"]["promoted"]

    # The live version is now an upload, whose held-out texts are not here.
    unknown = copy(client, "up-live@1", "up-live")["promotion"]
    assert not unknown["promoted"] and "cannot be compared" in unknown["reason"]
    ok(client.post("/v1/models/up-live/labels", json={"items": labelled(120, seed=3)}))
    assert copy(client, "up-live@1", "up-live")["promotion"]["rows"] > 50

    copy(client, "up-staging", "up-production")
    assert train(client, "up-staging", swapped(labelled(200, seed=2)), dev_fraction=0.4)
    before = copy(client, "up-staging@2", "up-production")["promotion"]
    assert before["promoted"] and "trained the two compared them" in before["reason"]

    copy(client, "up-head", "up-guarded")
    assert "off_topic_rate" in copy(client, "up-live", "up-guarded")["promotion"]["reason"]
    assert copy(client, "up-live", "up-guarded", promote="always")["promotion"]["promoted"]


def test_a_bad_archive_is_refused_before_a_job_is_queued(client, staged):
    archive = download(client, "up-head")
    files = files_of(archive)
    link = zipfile.ZipInfo("vocab.txt")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    outside = {"name": "a", "version": 1, "source": "/etc"}

    def changed(name, **fields):
        return zipped(files | {name: with_fields(files[name], **fields)})

    cases = {
        "not a zip": archive[:-30],
        "does not match": zipped(files | {"report.json": b"{}"}, rehash=False),
        "is missing": zipped(files | {"report.json": None}, rehash=False),
        "is not listed": zipped(files | {"more.json": b"{}"}, rehash=False),
        "'../up.json' is not a plain path": zipped(files | {"../up.json": b"{}"}),
        "'/up.json' is not a plain path": zipped(files | {"/up.json": b"{}"}),
        "is a link": zipped(files | {link: b"../other"}),
        "must be safetensors": zipped(files | {"pytorch_model.bin": b""}),
        "no download holds": zipped(files | {"private/texts/held.json": b"[]"}),
        "one name twice": zipped(files | {"report.json/a.json": b"{}"}),
        "more than 1,000": zipped(files | {f"{at}.txt": b"" for at in range(1000)}),
        "times its size": zipped(
            {MANIFEST: files[MANIFEST], "a.txt": bytes(2**22)}, compression=zipfile.ZIP_DEFLATED
        ),
        "`auto_map`": changed("config.json", auto_map={"AutoModel": "code.Model"}),
        "`vocab_file`": changed("tokenizer_config.json", vocab_file="../vocab.txt"),
        "encoder outside": changed("headwater.json", encoder=outside),
        "modules.json names": zipped(files | {"modules.json": b'[{"path": "../other"}]'}),
        "is not valid": changed("report.json", metrics=3),
        "kind that it names": changed(MANIFEST, kind="tagger"),
    }
    for words, content in cases.items():
        error = refusal(send(client, "up-bad", content))
        assert error["code"] == "bad_archive" and words in error["message"], words
    assert refusal(send(client, "up-bad@2", archive))["param"] == "name"
    assert refusal(send(client, "minilm", archive), 409)["code"] == "name_taken"

    for content in [
        zipped(files | {"model.safetensors": b"not weights"}),
        changed("headwater.json", labels=["x", "y", "z"]),
    ]:
        assert finish(client, send(client, "up-bad", content))["error"]["code"] == "bad_archive"
    assert client.get("/v1/models/up-bad").status_code == 404


def test_a_download_without_hashes_needs_an_option(client, staged):
    files = files_of(download(client, "up-head"))
    old = {name: one for name, one in files.items() if not name.startswith((MANIFEST, "checks/"))}
    archive = zipped(old, rehash=False)
    assert refusal(send(client, "up-old", archive))["param"] == "allow_unverified"
    result = run(client, send(client, "up-old", archive, allow_unverified=True))
    assert [notice["code"] for notice in result["notices"]] == ["unverified"]
    assert classify(client, "up-old", TEXTS) == classify(client, "up-head", TEXTS)


def numbers():
    draw = random.Random(0)
    rows = [
        {"x": draw.random(), "g": f"g{at % 6}", "h": f"h{at % 5}", "text": row["text"]}
        for at, row in enumerate(labelled(90))
    ]
    grades = ["low", "mid", "high"]
    return [
        row | {"y": row["x"] + at % 6 + at % 5 + draw.random(), "grade": draw.choice(grades)}
        for at, row in enumerate(rows)
    ]


PROSE = "\n".join(row["text"] for row in labelled(300))
ROW = {"rows": [{"x": 0.5, "g": "g1", "h": "h2", "text": "a b x"}]}
INPUTS = {"inputs": ["the cat in paris x x"]}
TUNED = {"base": "tiny-bert", "method": "finetune", "epochs": 1, "dev_fraction": 0.2}
KINDS = {
    "tuned": ("classifiers", as_csv(labelled(40)), TUNED, "classify"),
    "tagger": (
        "taggers",
        as_conll(tagged_sentences(60)),
        {"base": "tiny-bert", "epochs": 1},
        "tag",
    ),
    "ngram": ("language-models", PROSE, {"method": "ngram"}, "score"),
    "lstm": ("language-models", PROSE, {"method": "lstm", "epochs": 1, "width": 32}, "score"),
    "masked": (
        "language-models",
        PROSE,
        {"method": "finetune", "base": "tiny-bert", "epochs": 0.1},
        "score",
    ),
    "mixed": ("regressions", as_csv(numbers()), {"formula": "y ~ x + (1|g) + (1|h)"}, "predict"),
    "ordinal": (
        "regressions",
        as_csv(numbers()),
        {"formula": "grade ~ x", "family": "ordinal", "order": ["low", "mid", "high"]},
        "predict",
    ),
    "text": (
        "regressions",
        as_csv(numbers()),
        {"formula": "y ~ text(text)", "encoder": "tiny-encoder"},
        "predict",
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_an_upload_and_a_reports_request_both_give_the_same_answers(client, kind):
    route, data, options, call = KINDS[kind]
    name = f"up-{kind}"

    def make(body):
        return run(client, client.post(f"/v1/{route}", json=body, headers=ASYNC))

    def answers(model):
        body = {"model": model} | (ROW if call == "predict" else INPUTS)
        return ok(client.post(f"/v1/{call}", json=body))["results"]

    make({"name": name, "dataset": upload(client, data)} | options)
    assert copy(client, name, f"{name}-copy")["promotion"]["promoted"]
    assert answers(f"{name}-copy") == answers(name)
    assert_same_report(client, name, f"{name}-copy")
    again = copy(client, name, name)["promotion"]
    assert again["against"] == 1 and again["reason"]
    make(report(client, f"{name}@1")["request"] | {"name": f"{name}-again"})
    assert answers(f"{name}-again") == answers(name)


def test_a_plain_checkpoint_and_the_push_command(client, server, tiny):
    from typer.testing import CliRunner

    from headwater.cli.main import app

    folder = tiny["tiny-sentiment"]
    archive = zipped({path.name: path.read_bytes() for path in folder.iterdir()}, rehash=False)
    run(client, send(client, "up-import", archive, allow_unverified=True))
    command = ["push", "up-import", server.url, "--name", "up-pushed", "--url", server.url]
    done = CliRunner().invoke(app, command)
    assert done.exit_code == 0 and "first version" in done.output, done.output
    assert classify(client, "up-pushed", TEXTS) == classify(client, "tiny-sentiment", TEXTS)


def test_a_taggers_request_repeats_a_split_that_came_from_the_live_version(client):
    def make(**body):
        return run(client, client.post("/v1/taggers", json=body))

    def splits(model):
        return ok(client.get(f"/v1/models/{model}/splits"))

    options = {"name": "up-tags", "base": "tiny-bert", "epochs": 0.1}
    for count in (30, 60):
        make(dataset=upload(client, as_conll(tagged_sentences(count))), seed=count, **options)
    request = report(client, "up-tags@2")["request"]
    make(**request | {"name": "up-tags-again"})
    make(**request | {"name": "up-tags-afresh", "replay": None})
    assert splits("up-tags-again") == splits("up-tags@2") != splits("up-tags-afresh")
    other = request | {"dataset": report(client, "up-tags@1")["data"]["dataset"]}
    assert refusal(client.post("/v1/taggers", json=other), 409)["code"] == "replay_mismatch"
