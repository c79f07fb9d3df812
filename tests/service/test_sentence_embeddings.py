"""Sentence embeddings against sentence-transformers, on folders that it wrote."""

import json

import pytest
import torch
from numpy.testing import assert_allclose

from headwater.embeddings.embed import embed
from headwater.errors import ModelUnavailableError
from headwater_models.transformer.model import load_transformer
from tests.support.runtimes import run_on

pytestmark = pytest.mark.slow

TEXTS = ["a good film", "no", "The QUICK <mask> fox", "the lazy dog " * 12 + "sat on this " * 12]
MODES = ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
MODEL, TRANSFORMER = "config_sentence_transformers.json", "sentence_bert_config.json"


@pytest.fixture
def save(tiny, tmp_path):
    """Saves a model whose modules after pooling are `after(modules)`, then edits its files."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    def save(after=lambda m: [m.Dense(32, 8), m.Normalize()], mode="mean", edits=()):
        torch.manual_seed(0)
        first = [modules.Transformer(str(tiny["tiny-roberta"])), modules.Pooling(32, mode)]
        rest = torch.nn.ModuleList(after(modules))
        model = SentenceTransformer(modules=[*first, *rest], device="cpu")
        for parameter in rest.parameters():
            parameter.data += torch.randn_like(parameter) * 0.1
        model.save(str(tmp_path), create_model_card=False)
        for name, options in dict(edits).items():
            file = tmp_path / name
            old = json.loads(file.read_text()) if file.exists() else {}
            file.write_text(json.dumps(old | options))
        return tmp_path

    return save


def ours(folder, **options):
    options |= {"overflow": "truncate"}
    return run_on(folder, lambda runtime: embed(runtime, "mine", TEXTS, **options)).vectors


def theirs(folder, **options):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(str(folder), device="cpu").encode(TEXTS, **options)


@pytest.mark.parametrize("mode", [*MODES, ["max", "cls"]])
def test_every_pooling_mode_gives_the_same_vectors(save, mode):
    folder = save(lambda m: [], mode)
    assert_allclose(ours(folder), theirs(folder), atol=1e-4)


@pytest.mark.parametrize(
    "after",
    [
        lambda m: [m.Dense(32, 32, use_residual=True), m.Dense(32, 8, use_residual=True)],
        lambda m: [m.Normalize(), m.Dense(32, 8, bias=False, activation_function=torch.nn.ReLU())],
        lambda m: [m.Dropout(), m.LayerNorm(32), m.Normalize()],
    ],
)
def test_modules_after_pooling_give_the_same_vectors(save, after):
    folder = save(after)
    assert_allclose(ours(folder), theirs(folder), atol=1e-5)


@pytest.mark.parametrize(
    "edits",
    [
        {MODEL: {"truncate_dim": 5}},
        {MODEL: {"prompts": {"query": "query: "}}},
        {TRANSFORMER: {"do_lower_case": True}},
        {TRANSFORMER: {"max_seq_length": 40}, "tokenizer_config.json": {"model_max_length": 16}},
        {"tokenizer_config.json": {"truncation_side": "left"}},
        {"tokenizer_config.json": {"chat_template": "{{ messages[0].content }} unused"}},
    ],
)
def test_options_give_the_same_vectors(save, edits):
    folder = save(edits=edits)
    expected = theirs(folder)
    assert_allclose(ours(folder), expected, atol=1e-5)
    assert load_transformer(folder).embedding_width == expected.shape[1]


def test_a_requests_options_override_the_models_truncate_dim(save):
    folder = save(edits={MODEL: {"truncate_dim": 5}})
    expected = theirs(folder, truncate_dim=7, normalize_embeddings=True)
    assert_allclose(ours(folder, dimensions=7), expected, atol=1e-5)
    assert_allclose(
        ours(folder, normalize=True), theirs(folder, normalize_embeddings=True), atol=1e-5
    )


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ({MODEL: {"prompts": {"q": "query: "}, "default_prompt_name": "q"}}, "default prompt"),
        ({MODEL: {"model_type": "SparseEncoder"}}, "model_type"),
        ({MODEL: {"query_prefix": "[Q]"}}, "query_prefix"),
        ({TRANSFORMER: {"modality_config": {"message": {}}}}, "chat template"),
        ({TRANSFORMER: {"processing_kwargs": {"text": {"max_length": 4}}}}, "processing_kwargs"),
        ({TRANSFORMER: {"tokenizer_args": {"add_prefix_space": True}}}, "add_prefix_space"),
        ({"1_Pooling/config.json": {"pooling_mode_new": True}}, "pooling_mode_new"),
        ({"2_Dense/config.json": {"module_input_name": "token_embeddings"}}, "module_input_name"),
        ({"2_Dense/config.json": {"activation_function": "own.Tanh"}}, "own.Tanh"),
    ],
)
def test_an_option_that_is_not_applied_is_refused_by_name(save, edits, cause):
    with pytest.raises(ModelUnavailableError, match=cause):
        ours(save(edits=edits))


def test_a_custom_module_is_not_taken_for_the_librarys_own(save):
    file = save() / "modules.json"
    first, *rest = json.loads(file.read_text())
    file.write_text(json.dumps([first | {"type": "custom_st.Transformer"}, *rest]))
    with pytest.raises(ModelUnavailableError, match=r"custom_st\.Transformer"):
        ours(file.parent)
