"""Training, serving, promoting and evaluating taggers, over HTTP."""

import io
import json
import zipfile
from itertools import chain

import pytest
import transformers
from huggingface_hub import InferenceClient
from typer.testing import CliRunner

from headwater import Client
from headwater.cli.main import app
from tests.support.calls import files_holding, finish, ok, refusal, upload
from tests.support.taggers import as_conll, tagged_sentences

# A random-weight base knows nothing of a window's later positions, so some rows are long.
LONG = [[*chain(*tagged_sentences(8, seed))] for seed in range(1, 31)]
SENTENCES = tagged_sentences(120) + LONG
QUICK = {"base": "tiny-bert", "epochs": 10, "learning_rate": 0.01, "batch_size": 16}
TEXT = "😀 I saw the Brown Fox (Paris😀), and a dog."


def train(client, name, sentences, **options):
    body = {"name": name, "dataset": upload(client, as_conll(sentences))} | QUICK | options
    job = finish(client, client.post("/v1/taggers", json=body))
    assert job["status"] == "succeeded", job["error"]
    return job["result"]


def tag(client, inputs, model="pets", **options):
    return client.post("/v1/tag", json={"model": model, "inputs": inputs} | options)


@pytest.fixture(scope="module")
def pets(client):
    return train(client, "pets", SENTENCES)


def test_a_tagger_from_conll_tokens_finds_spans_in_ordinary_text(client, pets):
    assert (pets["measured_on"], pets["labels"]) == ("dev", ["PET", "PLACE"])
    assert pets["metrics"]["f1"] > 0.9
    found, empty = ok(tag(client, [TEXT, " "]))["results"]
    assert [(s["label"], s["start"], s["end"], s["text"]) for s in found["spans"]] == [
        ("PET", 12, 21, "Brown Fox"),
        ("PLACE", 23, 28, "Paris"),
        ("PET", 38, 41, "dog"),
    ]
    assert empty["spans"] == []
    splits = ok(client.get("/v1/models/pets/splits"))
    assert sorted(splits["train"] + splits["dev"]) == list(range(1, 151))
    assert "<svg" in client.get("/v1/models/pets/report", headers={"Accept": "image/svg+xml"}).text


def test_a_long_text_loses_no_span_at_a_seam(client, pets):
    text = "we saw a brown fox in paris. " * 60
    [result] = ok(tag(client, text))["results"]
    assert result["windowed"]
    assert [span["text"] for span in result["spans"]] == ["brown fox", "paris"] * 60
    [cut] = ok(tag(client, text, overflow="truncate"))["results"]
    assert cut["truncated"] and len(cut["spans"]) == 15
    assert refusal(tag(client, ["a", text], overflow="error"))["param"] == "inputs[1]"


def test_the_download_gives_the_same_spans_in_transformers_and_on_its_route(
    client, server, pets, tmp_path
):
    archive = zipfile.ZipFile(io.BytesIO(client.get("/v1/models/pets/download").content))
    archive.extractall(tmp_path)
    assert not (tmp_path / "private").exists()
    pipeline = transformers.pipeline(
        "ner", str(tmp_path), aggregation_strategy="first", device="cpu"
    )
    expected = [
        (one["entity_group"], one["start"], one["end"], pytest.approx(one["score"], abs=1e-4))
        for one in pipeline(TEXT)
    ]
    spans = ok(tag(client, TEXT))["results"][0]["spans"]
    assert [(s["label"], s["start"], s["end"], s["prob"]) for s in spans] == expected
    hub = InferenceClient(model=f"{server.url}/hf/token-classification/pets")
    found = hub.token_classification(TEXT)
    assert [(one.entity_group, one.start, one.end, one.score) for one in found] == expected
    tokens = hub.token_classification("a dog", aggregation_strategy="none", ignore_labels=[])
    assert [(one.entity, one.word) for one in tokens] == [("O", "a"), ("B-PET", "dog")]


def test_a_retrained_tagger_goes_live_only_if_it_is_no_worse(client, pets):
    weak = train(client, "pets", SENTENCES, epochs=0.1, seed=1)["promotion"]
    assert (weak["promoted"], weak["rows"]) == (False, pets["data"]["dev_rows"])
    assert weak["live_score"] == pets["metrics"]["f1"]
    places = [[(word, "O" if "PET" in tag else tag) for word, tag in one] for one in SENTENCES]
    assert "`PET`" in train(client, "pets", places, epochs=0.1)["promotion"]["reason"]
    assert train(client, "pets", SENTENCES)["promotion"]["promoted"]


def test_an_evaluation_scores_unseen_rows_and_its_quotes_go_with_the_data_set(client, server, pets):
    rows = [
        {"text": "the cat saw zanzibar", "spans": [[4, 7, "pet"], [12, 20, "city"]], "by": "a"},
        {"text": "a dog ran", "spans": [[2, 5, "pet"]], "by": "b"},
    ]
    dataset = upload(client, "\n".join(map(json.dumps, rows)))
    body = {"model": "pets", "dataset": dataset, "by": "by", "label_map": {"city": "PLACE"}}
    job = finish(client, client.post("/v1/evaluations", json=body))
    assert job["result"]["metrics"]["recall"] == pytest.approx(2 / 3)
    assert [group["metrics"]["recall"] for group in job["result"]["groups"]] == [0.5, 1]
    assert job["result"]["mistakes"][0]["text"] == "zanzibar"
    error = refusal(client.post("/v1/evaluations", json=body | {"label_column": "spans"}))
    assert error["param"] == "label_column"
    seen = {"model": "pets", "dataset": pets["data"]["dataset"]}
    result = finish(client, client.post("/v1/evaluations", json=seen))["result"]
    assert (result["trained_rows"], result["metrics"]) == (
        pets["data"]["train_rows"],
        pets["metrics"],
    )

    options = {"dev_dataset": dataset, "label_map": body["label_map"], "epochs": 0.1}
    train(client, "pets-erased", SENTENCES, **options)
    assert "zanzibar" in client.get("/v1/models/pets-erased/report").text
    assert client.delete(f"/v1/datasets/{dataset}").status_code == 204
    assert "mistakes" not in ok(client.get("/v1/models/pets-erased/report"))
    assert files_holding(server.data_dir, [b"zanzibar"]) == []
    ok(tag(client, "a dog", "pets-erased"))


def test_bad_requests_are_refused_before_a_job_is_queued(client, pets):
    def refused(status=422, **fields):
        body = {"name": "pets", "dataset": pets["data"]["dataset"], "base": "tiny-bert"} | fields
        error = refusal(client.post("/v1/taggers", json=body), status)
        return error["code"], error["param"]

    def rows(*labels):
        lines = (json.dumps({"text": f"a {one}", "spans": [[0, 1, one]]}) for one in labels)
        return upload(client, "\n".join(lines))

    assert refused(409, name="sentiment") == ("name_taken", "name")
    assert refused(max_length=65) == ("context_length_exceeded", "max_length")
    assert refused(dataset=rows("A", "B")) == ("too_few_rows", "dataset")
    assert refused(dataset=rows("Per", "PER")) == ("similar_values", "label_map")
    assert refused(test_dataset=rows("A", "B")) == ("unknown_label", "label_map")
    same = pets["data"]["dataset"]
    assert refused(dev_dataset=same) == ("no_unseen_rows", "dev_dataset")
    assert refusal(tag(client, "a", "tiny-bert"))["code"] == "wrong_model_kind"


def test_bulk_jobs_the_client_and_the_command_line_give_the_routes_spans(
    client, server, pets, tmp_path
):
    spans = ok(tag(client, TEXT))["results"][0]["spans"]
    close = [span | {"prob": pytest.approx(span["prob"], abs=1e-4)} for span in spans]
    with Client(server.url) as python:
        assert python.tag("pets", [TEXT]).to_polars().drop("input").to_dicts() == spans

    def command(*arguments):
        done = CliRunner().invoke(app, [*arguments, "--url", server.url])
        assert done.exit_code == 0, done.output
        return done.stdout

    assert "Brown Fox" in command("tag", "pets", TEXT)
    (table := tmp_path / "texts.csv").write_text(f'id,text\n1,"{TEXT}"\n2,\n', encoding="utf-8")
    first, second = json.loads(command("tag", "pets", "--file", str(table), "--json"))
    assert (json.loads(first["spans"]), first["span_count"], second["spans"]) == (close, 3, None)
    (file := tmp_path / "train.conll").write_text(as_conll(SENTENCES))
    trained = command("train-tagger", "pets-cli", str(file), "--base=pets@1", "--set=epochs=0.1")
    assert "pets-cli@1 on dev: precision" in trained
