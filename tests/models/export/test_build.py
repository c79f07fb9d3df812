"""Exports give the numbers of transformers and plain arithmetic, or are refused."""

import json

import numpy as np
import pytest
import torch
import transformers

from headwater_models.classifier.description import Description
from headwater_models.classifier.inference.head import Dense, Head
from headwater_models.errors import InputError
from headwater_models.export import to_transformers
from headwater_models.export.build import build
from headwater_models.export.plan import Plan, obstacle
from tests.support.exports import onnx_logits, sentence_logits
from tests.support.taggers import TAGS, save_tagger

TEXTS = ["The CAT sat", "a", "Hello World, " * 30]


def export(tmp_path, kind, format, folder, weights=None):
    (target := tmp_path / format).mkdir()
    build(Plan("m", 1, kind, format, folder, weights or folder), target)
    return target, json.loads((target / "headwater.json").read_text())


def frozen_head(tmp_path, outputs, **fields):
    torch.manual_seed(0)
    head = Head((Dense(torch.randn(outputs, 32), torch.randn(outputs)),), normalize=True)
    (folder := tmp_path / "head").mkdir()
    head.write(folder)
    Description(max_tokens=20, **fields).write(folder)
    return folder, head.layers[0]


@torch.no_grad()
def expected(base, layer, texts, pool):
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    model = transformers.AutoModel.from_pretrained(base)
    inputs = (tokenizer([t], truncation=True, max_length=20, return_tensors="pt") for t in texts)
    vectors = torch.stack([pool(model(**one).last_hidden_state[0]) for one in inputs])
    return (vectors / vectors.norm(dim=1, keepdim=True) @ layer.weight.T + layer.bias).numpy()


@pytest.mark.slow
def test_onnx_keeps_a_numeric_offset_and_derives_a_pairs_token_types(tiny, tmp_path):
    fields = {"task": "numeric", "labels": (), "offset": 1_700_000_001.25, "pairs": True}
    folder, layer = frozen_head(tmp_path, 1, **fields)
    assert "fp32" in obstacle(folder, "sentence-transformers")
    target, _ = export(tmp_path, "classifier", "onnx", folder, tiny["tiny-bert"])
    pairs = [(text, "a dog") for text in TEXTS]
    values = expected(tiny["tiny-bert"], layer, pairs, lambda states: states.mean(0))
    np.testing.assert_allclose(onnx_logits(target, pairs) - fields["offset"], values, atol=1e-5)
    assert b"site-packages" not in (target / "model.onnx").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("format", "logits"), [("onnx", onnx_logits), ("sentence-transformers", sentence_logits)]
)
def test_lowercasing_pooling_and_truncation_are_kept(tiny, tmp_path, format, logits):
    fields = {"lowercase": True, "pooling": "cls", "label_threshold": 0.3}
    folder, layer = frozen_head(tmp_path, 2, task="multi_label", labels=("b", "a"), **fields)
    target, card = export(tmp_path, "classifier", format, folder, tiny["tiny-roberta"])
    lowered = expected(tiny["tiny-roberta"], layer, map(str.lower, TEXTS), lambda rows: rows[0])
    np.testing.assert_allclose(logits(target, TEXTS), lowered, atol=1e-5)
    assert (card["labels"], card["label_threshold"]) == (["b", "a"], 0.3)


@pytest.mark.slow
def test_a_taggers_onnx_graph_gives_each_tokens_logits(tiny, tmp_path):
    folder = save_tagger(tmp_path / "tagger", tiny, "bert")
    target, card = export(tmp_path, "tagger", "onnx", folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer(TEXTS, padding=True, truncation=True, return_tensors="pt")
    logits = transformers.AutoModelForTokenClassification.from_pretrained(folder)(**inputs).logits
    real = inputs["attention_mask"].bool()
    np.testing.assert_allclose(onnx_logits(target, TEXTS)[real], logits[real].detach(), atol=1e-5)
    assert card["labels"] == TAGS


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tiny-sentiment", "tiny-multilabel"])
def test_an_imported_head_becomes_the_last_modules(tiny, tmp_path, name):
    target, _ = export(tmp_path, "classifier", "sentence-transformers", tiny[name])
    pipeline = transformers.pipeline("text-classification", str(tiny[name]))
    inputs = pipeline.tokenizer(TEXTS, padding=True, truncation=True, return_tensors="pt")
    logits = pipeline.model(**inputs).logits.detach()
    np.testing.assert_allclose(sentence_logits(target, TEXTS), logits, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("tiny-reranker", "classifier"),
        ("tiny-llama", "causal_lm"),
        ("tiny-bert", "masked_lm"),
        ("tiny-encoder", "encoder"),
    ],
)
def test_a_cards_example_runs(tiny, tmp_path, monkeypatch, name, kind):
    target, card = export(tmp_path, kind, "transformers", tiny[name])
    monkeypatch.chdir(target)
    exec(card["how_to_load"], names := {})
    assert names["result"]
    assert card["how_to_load"] in (target / "README.md").read_text()


def test_an_export_that_answers_differently_is_refused(tiny, tmp_path, monkeypatch):
    def write(served, target, write=to_transformers.write):
        write(served, target)
        config = json.loads((target / "config.json").read_text())
        (target / "config.json").write_text(json.dumps(config | {"activation": "relu"}))

    monkeypatch.setattr(to_transformers, "write", write)
    with pytest.raises(InputError, match="differ from the served"):
        export(tmp_path, "classifier", "transformers", tiny["tiny-sentiment"])
