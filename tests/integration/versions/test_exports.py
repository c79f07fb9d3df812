"""`?format=` gives the served probabilities in other libraries, or a refusal."""

import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata

import numpy as np
import pytest
from scipy.special import softmax
from transformers import pipeline
from typer.testing import CliRunner

from headwater.cli.main import app
from headwater.errors import HeadwaterError
from headwater.settings import Settings
from headwater.versions import exports
from headwater_models.export.plan import Plan
from headwater_models.export.usage import WRONG_LOADER
from tests.support.calls import files_holding, finish, ok, refusal, upload
from tests.support.classifiers import classify, labelled, train
from tests.support.exports import onnx_logits, sentence_logits
from tests.support.journey import fit
from tests.support.server import until
from tests.support.taggers import as_conll, tagged_sentences

TEXTS = ["a b X x x", "y y y h g f e d c b a", "c", "z a " * 100]


def get(client, model, format=None):
    query = {"format": format} if format else {}
    return client.get(f"/v1/models/{model}/download", params=query, timeout=300)


def unpacked(response, folder):
    assert response.status_code == 200, response.text
    zipfile.ZipFile(io.BytesIO(response.content)).extractall(folder)
    return json.loads((folder / "headwater.json").read_text())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("format", "logits", "options", "left"),
    [
        (
            "onnx",
            onnx_logits,
            {"method": "finetune", "epochs": 1, "head": {"activation": "tanh"}},
            ["windows"],
        ),
        (
            "sentence-transformers",
            sentence_logits,
            {"fast": True, "off_topic_rate": 0.05},
            ["windows", "off_topic", "fast_stage"],
        ),
    ],
)
def test_an_export_is_made_once_and_gives_the_served_probabilities(
    server, client, tmp_path, format, logits, options, left
):
    name, rows = f"leaves-as-{format}", labelled(600 if "fast" in options else 60, "xyz")
    train(client, name, rows, dev_fraction=0.3, **options)
    kept = set((server.data_dir / "exports").iterdir())
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: get(client, name, format), range(2))
    card = unpacked(first, tmp_path)
    [file] = set((server.data_dir / "exports").iterdir()) - kept
    made = file.stat().st_mtime_ns
    assert first.content == second.content == get(client, name, format).content
    assert file.stat().st_mtime_ns == made

    results = classify(client, name, TEXTS, overflow="truncate", fast=False)
    served = [[result["probs"][label] for label in card["labels"]] for result in results]
    np.testing.assert_allclose(softmax(logits(tmp_path, TEXTS), 1), served, atol=1e-4)
    assert [notice["code"] for notice in card["left_behind"]] == left
    assert not files_holding(tmp_path, [row["text"].encode() for row in rows])
    assert not list(tmp_path.rglob("fast.*")) + list(tmp_path.rglob("reference.*"))
    ok(client.delete(f"/v1/models/{name}?force=true"))
    until(lambda: not file.exists())


@pytest.mark.slow
def test_the_command_exports_a_tagger_that_pipeline_runs(server, client, tmp_path):
    body = {"name": "leaves-tags", "base": "tiny-bert", "epochs": 3, "learning_rate": 0.01}
    body["dataset"] = upload(client, as_conll(tagged_sentences(120)))
    assert finish(client, client.post("/v1/taggers", json=body))["status"] == "succeeded"
    command = ["download", "leaves-tags", str(tmp_path / "t.zip"), "--format", "transformers"]
    done = CliRunner().invoke(app, [*command, "--url", server.url])
    assert done.exit_code == 0, done.output
    zipfile.ZipFile(tmp_path / "t.zip").extractall(tmp_path)
    text = "I saw the brown fox in Paris, and a dog."
    [result] = ok(client.post("/v1/tag", json={"model": "leaves-tags", "inputs": text}))["results"]
    found = pipeline("token-classification", str(tmp_path))(text, aggregation_strategy="first")
    assert found
    assert [(s["start"], s["end"], s["label"], s["prob"]) for s in result["spans"]] == [
        (s["start"], s["end"], s["entity_group"], pytest.approx(s["score"], abs=1e-4))
        for s in found
    ]


def test_refusals_name_the_cause_and_a_plain_download_says_how_to_load_it(client, tmp_path):
    train(client, "stays-head", labelled(40))
    train(client, "stays-mlp", labelled(40), method="mlp", epochs=1)
    fit(client, "stays-fit")
    for model, format, words in [
        ("stays-head", "transformers", "Ask for `format=onnx` or `format=sentence-transformers`"),
        ("stays-mlp", "onnx", "`mlp` baseline"),
        ("stays-fit", "onnx", "it is a regression"),
    ]:
        error = refusal(get(client, model, format))
        assert (error["code"], error["param"]) == ("not_exportable", "format")
        assert words in error["message"]
    assert refusal(get(client, "stays-head", "tar"))["param"] == "format"

    assert "SentenceTransformer" in unpacked(get(client, "stays-head"), tmp_path)["how_to_load"]
    assert pipeline("text-classification", str(tmp_path))("x x")[0]["label"] == WRONG_LOADER


def test_a_missing_library_and_a_large_model_name_what_settles_them(tiny, monkeypatch):
    def version(name):
        raise metadata.PackageNotFoundError(name)

    plan = Plan("m", 1, "classifier", "onnx", tiny["tiny-bert"], tiny["tiny-bert"])
    assert plan.memory_bytes > 2 * (tiny["tiny-bert"] / "model.safetensors").stat().st_size
    monkeypatch.setattr(Plan, "memory_bytes", 2**40)
    with pytest.raises(HeadwaterError, match="HEADWATER_MEMORY_BUDGET_MB"):
        exports._check_memory(plan, Settings())
    monkeypatch.setattr(metadata, "version", version)
    with pytest.raises(HeadwaterError, match="`export` extra"):
        exports._library_versions("onnx")
