import json

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from headwater_models.errors import InputError
from headwater_models.transformer.files import weight_names
from headwater_models.transformer.kinds import unsupported_head
from headwater_models.transformer.model import load_transformer
from headwater_models.transformer.network import Segment
from tests.support.checkpoints import CONTEXT, WORDS, save_checkpoint, word_tokenizer

IDS = [0, 9, 17, 33, 2]


def configure(folder, **options):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | options))


def refusal(folder):
    with pytest.raises(InputError) as caught:
        load_transformer(folder)
    return caught.value.code


@pytest.mark.parametrize(
    ("architecture", "claimed"),
    [
        ("bert", "BertForSequenceClassification"),
        ("bert", "BertForMaskedLM"),
        ("llama", "LlamaForCausalLM"),
        ("modernbert", "ModernBertForSequenceClassification"),
        ("gpt_neox", "GPTNeoXForCausalLM"),
        ("opt", "OPTForSequenceClassification"),
    ],
)
def test_a_checkpoint_without_the_head_that_it_claims_is_refused(tmp_path, architecture, claimed):
    save_checkpoint(tmp_path, architecture, "encoder")
    configure(tmp_path, architectures=[claimed])
    assert refusal(tmp_path) == "missing_weights"


@pytest.mark.parametrize("architecture", ["bert", "opt"])
def test_an_encoder_refuses_calls_that_need_a_head(tmp_path, architecture):
    save_checkpoint(tmp_path, architecture, "encoder")
    network = load_transformer(tmp_path).network
    with pytest.raises(InputError, match="no head"):
        network.logits(*network.hidden([Segment(IDS)]))
    with pytest.raises(InputError, match="no head"):
        network.class_logits([Segment(IDS)])


@pytest.mark.parametrize("architecture", ["bert", "opt"])
def test_pickled_weights_are_never_loaded(tmp_path, architecture):
    model = save_checkpoint(tmp_path, architecture, "encoder")
    (tmp_path / "model.safetensors").unlink()
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    assert refusal(tmp_path) == "unsupported_model"


def test_relative_positions_are_refused_and_not_ignored(tmp_path):
    save_checkpoint(tmp_path, "bert", "encoder")
    configure(tmp_path, position_embedding_type="relative_key")
    assert refusal(tmp_path) == "unsupported_model"


def test_a_folder_without_a_vocabulary_is_refused(tmp_path):
    save_checkpoint(tmp_path, "bert", "encoder")
    for file in tmp_path.glob("tokenizer*"):
        file.unlink()
    assert refusal(tmp_path) == "unsupported_model"


def test_weights_that_are_not_numbers_are_refused(tmp_path):
    model = save_checkpoint(tmp_path, "bert", "encoder")
    model.encoder.layer[1].output.dense.weight[3, 4] = torch.nan
    model.save_pretrained(tmp_path)
    assert refusal(tmp_path) == "damaged_model"


def test_a_config_that_does_not_describe_its_weights_is_refused(tmp_path):
    save_checkpoint(tmp_path, "bert", "encoder")
    configure(tmp_path, max_position_embeddings=CONTEXT * 2)
    assert refusal(tmp_path) == "damaged_model"


@pytest.mark.parametrize("architecture", ["bert", "opt"])
@pytest.mark.parametrize("form", ["sharded", "renamed shards", "named in the config"])
def test_weights_are_found_where_transformers_finds_them(tmp_path, architecture, form):
    oracle = save_checkpoint(tmp_path, architecture, "classifier")
    whole, index = tmp_path / "model.safetensors", tmp_path / "model.safetensors.index.json"
    if form == "named in the config":
        whole.rename(tmp_path / "other.safetensors")
        configure(tmp_path, transformers_weights="other.safetensors")
    else:
        stale = {name: torch.zeros_like(tensor) for name, tensor in load_file(whole).items()}
        whole.unlink()
        oracle.save_pretrained(tmp_path, max_shard_size="20KB")
        if form == "renamed shards":
            for shard in list(tmp_path.glob("model-*")):
                shard.rename(tmp_path / shard.name.replace("model-", "part_"))
            index.write_text(index.read_text().replace('"model-', '"part_'))
        save_file(stale, tmp_path / "model-09999-of-09999.safetensors")
    found = load_transformer(tmp_path).network.class_logits([Segment(IDS)])
    torch.testing.assert_close(found, oracle(torch.tensor([IDS])).logits)


@pytest.mark.parametrize("shard", ["../model.safetensors", "/model.safetensors", "weights.bin"])
def test_an_index_names_only_safetensors_inside_the_folder(tmp_path, shard):
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"a": shard}}))
    with pytest.raises(InputError, match="inside its folder"):
        weight_names(tmp_path)


def rename_weights(folder, names):
    file = folder / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    for old, new in names.items():
        assert any(old in name for name in tensors)
        tensors = {name.replace(old, new): tensor for name, tensor in tensors.items()}
    save_file(tensors, file)


@pytest.mark.parametrize(
    ("architecture", "kind", "names"),
    [
        ("bert", "masked_lm", {"Norm.weight": "Norm.gamma", "Norm.bias": "Norm.beta"}),
        ("bert", "masked_lm", {"bert.embeddings.word_embeddings": "cls.predictions.decoder"}),
        ("gpt2", "causal_lm", {"transformer.wte": "lm_head"}),
        ("llama", "causal_lm", {"model.embed_tokens": "lm_head"}),
        ("opt", "causal_lm", {"model.decoder.embed_tokens": "lm_head"}),
    ],
)
def test_old_names_and_either_of_two_tied_weights_load(tmp_path, architecture, kind, names):
    oracle = save_checkpoint(tmp_path, architecture, kind, tie_word_embeddings=True)
    rename_weights(tmp_path, names)
    network = load_transformer(tmp_path).network
    [states] = network.hidden([Segment(IDS)])
    expected = oracle(torch.tensor([IDS])).logits[0]
    torch.testing.assert_close(network.logits(states), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("name", "head"),
    [
        ("T5EncoderModel", None),
        ("UMT5EncoderModel", None),
        ("T5Model", "T5Model"),
        ("T5ForConditionalGeneration", "T5ForConditionalGeneration"),
    ],
)
def test_a_t5_encoder_loads_with_or_without_its_decoder(tmp_path, name, head):
    model_class = getattr(transformers, name)
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 2, "num_heads": 4}
    oracle = model_class(model_class.config_class(vocab_size=len(WORDS), **sizes)).eval()
    oracle.save_pretrained(tmp_path)
    word_tokenizer().save_pretrained(tmp_path)
    network = load_transformer(tmp_path).network
    expected = oracle.encoder(torch.tensor([IDS])).last_hidden_state[0]
    torch.testing.assert_close(network.hidden([Segment(IDS)])[0], expected)
    assert len(list(network.trace(Segment(IDS)))) == 2
    assert unsupported_head(tmp_path) == head


@pytest.mark.parametrize(
    ("name", "dropped"),
    [
        ("DistilBertForQuestionAnswering", True),
        ("BertForMultipleChoice", True),
        ("GPT2DoubleHeadsModel", True),
        ("BertModel", False),
        ("BertForMaskedLM", False),
        ("GPT2LMHeadModel", False),
        ("ElectraForPreTraining", False),
    ],
)
def test_a_head_that_would_be_dropped_is_named(tmp_path, name, dropped):
    config = {"architectures": [name], "model_type": name.partition("For")[0].lower()}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert unsupported_head(tmp_path) == (name if dropped else None)


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("bert", {"is_decoder": False}),
        ("llama", {"is_causal": False}),
        ("llama", {"architectures": ["OwnForCausalLM"], "auto_map": {"AutoModel": "own.Own"}}),
    ],
)
def test_a_language_model_that_would_give_wrong_scores_is_refused(tmp_path, architecture, options):
    save_checkpoint(tmp_path, architecture, "causal_lm")
    configure(tmp_path, **options)
    assert refusal(tmp_path) == "unsupported_model"


def test_an_adapter_is_refused_and_not_left_out(tmp_path):
    save_checkpoint(tmp_path, "bert", "encoder")
    (tmp_path / "adapter_config.json").write_text("{}")
    assert refusal(tmp_path) == "unsupported_model"


@pytest.mark.parametrize("ids", [[], [5] * (CONTEXT + 1), [5, 96], [-1]])
def test_ids_that_the_network_cannot_read_are_an_input_error(tmp_path, ids):
    save_checkpoint(tmp_path, "gpt2", "causal_lm")
    with pytest.raises(InputError):
        load_transformer(tmp_path).network.hidden([Segment(ids)])
