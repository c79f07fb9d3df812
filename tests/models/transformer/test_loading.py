import json

import pytest
import torch
from safetensors.torch import load_file, save_file

from headwater_models.errors import InputError
from headwater_models.transformer.model import load_transformer
from headwater_models.transformer.network import Segment
from tests.support.checkpoints import CONTEXT, save_checkpoint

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
    ],
)
def test_a_checkpoint_without_the_head_that_it_claims_is_refused(tmp_path, architecture, claimed):
    save_checkpoint(tmp_path, architecture, "encoder")
    configure(tmp_path, architectures=[claimed])
    assert refusal(tmp_path) == "missing_weights"


@pytest.mark.parametrize("architecture", ["bert", "mpnet"])
def test_an_encoder_refuses_calls_that_need_a_head(tmp_path, architecture):
    save_checkpoint(tmp_path, architecture, "encoder")
    network = load_transformer(tmp_path).network
    with pytest.raises(InputError, match="no head"):
        network.logits(*network.hidden([Segment(IDS)]))
    with pytest.raises(InputError, match="no head"):
        network.class_logits([Segment(IDS)])


@pytest.mark.parametrize("architecture", ["bert", "mpnet"])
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


@pytest.mark.parametrize("form", ["sharded", "gamma and beta"])
def test_other_ways_of_storing_weights_give_the_same_answer(tmp_path, form):
    oracle = save_checkpoint(tmp_path, "bert", "classifier")
    whole = tmp_path / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(whole).items()}
    whole.unlink()
    if form == "sharded":
        oracle.save_pretrained(tmp_path, max_shard_size="20KB")
        assert not whole.exists()
    else:
        old = {"Norm.weight": "Norm.gamma", "Norm.bias": "Norm.beta"}
        for new_name, old_name in old.items():
            tensors = {name.replace(new_name, old_name): t for name, t in tensors.items()}
        save_file(tensors, whole)
    found = load_transformer(tmp_path).network.class_logits([Segment(IDS)])
    torch.testing.assert_close(found, oracle(torch.tensor([IDS])).logits)


@pytest.mark.parametrize("ids", [[], [5] * (CONTEXT + 1), [5, 96], [-1]])
def test_ids_that_the_network_cannot_read_are_an_input_error(tmp_path, ids):
    save_checkpoint(tmp_path, "gpt2", "causal_lm")
    with pytest.raises(InputError):
        load_transformer(tmp_path).network.hidden([Segment(ids)])
