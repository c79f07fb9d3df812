"""Pooling against sentence-transformers, on folders that it wrote."""

import json

import pytest
import torch

from headwater_models.errors import InputError
from headwater_models.transformer.model import load_transformer

pytestmark = pytest.mark.slow

TEXTS = ["a good film", "no", "the quick brown fox jumps over the lazy dog"]
MODES = ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]


def save(folder, encoder, mode):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules as models

    torch.manual_seed(0)
    modules = [
        models.Transformer(str(encoder)),
        models.Pooling(32, pooling_mode=mode),
        models.Dense(32, 8),
        models.Normalize(),
    ]
    oracle = SentenceTransformer(modules=modules, device="cpu")
    oracle.save(str(folder), create_model_card=False)
    return oracle


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_with_a_dense_layer_gives_the_same_vectors(tiny, tmp_path, mode):
    expected = save(tmp_path, tiny["tiny-encoder"], mode).encode(TEXTS, convert_to_tensor=True)
    model = load_transformer(tmp_path)
    found = model.pooler(model.tokenizer.encode_all(TEXTS))
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)


def test_a_default_prompt_is_refused_and_not_ignored(tiny, tmp_path):
    save(tmp_path, tiny["tiny-encoder"], "mean")
    prompted = {"prompts": {"query": "query: "}, "default_prompt_name": "query"}
    (tmp_path / "config_sentence_transformers.json").write_text(json.dumps(prompted))
    with pytest.raises(InputError, match="prompt"):
        load_transformer(tmp_path)
