"""A downloaded version gives the served numbers in other libraries, and quotes no rows."""

import io
import zipfile

import numpy as np
import pytest

from tests.support.calls import ok, refusal
from tests.support.classifiers import classify, labelled, train

TEXTS = ["a b x x x", "y y y h g f e d c b a", "c"]


def download(client, model, folder):
    response = client.get(f"/v1/models/{model}/download")
    assert response.headers["content-type"] == "application/zip", response.text
    zipfile.ZipFile(io.BytesIO(response.content)).extractall(folder)
    return folder


def probabilities(client, model, inputs):
    return np.array([list(r["probs"].values()) for r in classify(client, model, inputs)])


@pytest.mark.parametrize(
    ("base", "options"),
    [
        ("tiny-encoder", {"method": "head"}),
        ("tiny-gpt2", {"method": "head"}),
        (
            "tiny-bert",
            {"method": "finetune", "head": {"activation": "logistic", "batch_norm": True}},
        ),
        ("tiny-llama", {"method": "finetune"}),
        ("tiny-sentiment", {"method": "head"}),
        pytest.param("minilm", {"method": "head"}, marks=pytest.mark.pretrained),
    ],
)
@pytest.mark.slow
def test_sentence_transformers_gives_the_served_probabilities(client, tmp_path, base, options):
    from sentence_transformers import SentenceTransformer

    name = f"exported-{base}"
    train(client, name, labelled(60, "xyz"), base=base, epochs=1, dev_fraction=0.2, **options)
    model = SentenceTransformer(str(download(client, name, tmp_path)), device="cpu")
    logits = model.encode(TEXTS, convert_to_tensor=True)
    np.testing.assert_allclose(logits.softmax(1), probabilities(client, name, TEXTS), atol=1e-4)


@pytest.mark.parametrize("method", ["head", "finetune"])
@pytest.mark.slow
def test_sentence_transformers_reads_pairs_as_they_are_served(client, tmp_path, method):
    from sentence_transformers import SentenceTransformer

    name, rows = f"exported-pairs-{method}", [row | {"text_pair": "b c"} for row in labelled(40)]
    train(client, name, rows, method=method, epochs=1, dev_fraction=0.2)
    model = SentenceTransformer(str(download(client, name, tmp_path)), device="cpu")
    logits = model.encode([[text, "d e"] for text in TEXTS], convert_to_tensor=True)
    served = probabilities(client, name, [{"text": t, "text_pair": "d e"} for t in TEXTS])
    np.testing.assert_allclose(logits.softmax(1), served, atol=1e-4)


def test_a_download_holds_no_row(client, tmp_path):
    rows = labelled(40)
    rows[0] = rows[0] | {"label": "y"}
    train(client, "discreet", rows)
    files = [path for path in download(client, "discreet@1", tmp_path).rglob("*") if path.is_file()]
    everything = b"".join(path.read_bytes() for path in files)
    assert b"accuracy_interval" in everything
    assert not any(row["text"].encode() in everything for row in rows)
    assert refusal(client.get("/v1/models/tiny-bert/download"), 404)["code"] == "not_stored"


@pytest.mark.slow
def test_downloads_are_served_elsewhere_and_quoted_rows_need_the_admin_key(
    client, start_server, tiny, tmp_path
):
    flags = [f"--model=tiny-encoder={tiny['tiny-encoder']}", "--precision=fp32"]
    for method in ("head", "cnn"):
        train(client, f"moved-{method}", labelled(40), method=method, epochs=1)
        flags.append(f"--model={method}={download(client, f'moved-{method}', tmp_path / method)}")
    keys = {"HEADWATER_API_KEY": "a" * 32, "HEADWATER_INFERENCE_KEY": "i" * 32}
    server = start_server(*flags, env=keys)
    guest = {"Authorization": f"Bearer {keys['HEADWATER_INFERENCE_KEY']}"}
    with server.client() as admin, server.client(headers=guest) as inference:
        for method in ("head", "cnn"):
            expected = probabilities(client, f"moved-{method}", TEXTS)
            np.testing.assert_allclose(probabilities(admin, method, TEXTS), expected, atol=1e-5)
        train(admin, "keyed", [*labelled(40), {"text": "x x x a", "label": "y"}])
        assert ok(admin.get("/v1/models/keyed/report"))["mislabeled"]
        assert ok(inference.get("/v1/models/keyed/report"))["mislabeled"] is None
        for route in ("download", "splits"):
            refusal(inference.get(f"/v1/models/keyed/{route}"), 403)
