"""Converts to and from llama.cpp's file format. Runs in the `runtimes` environment:

python -m benchmarks.peers.gguf_files export GPT2_OR_LLAMA_FOLDER OUTPUT.gguf
python -m benchmarks.peers.gguf_files results RESULTS.gguf OUTPUT.npz
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np


def describe_gpt2(writer, config):
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    writer.add_tokenizer_pre("gpt-2")
    return config["n_layer"]


def describe_llama(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_pre("smollm")
    return config["num_hidden_layers"]


def add_tokenizer(writer, folder, config):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if one in special else gguf.TokenType.NORMAL for one in tokens]
    )
    writer.add_token_merges([one if isinstance(one, str) else " ".join(one) for one in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def arranged(name, weight, config):
    """A tensor in llama.cpp's layout."""
    if name.endswith(("c_attn.weight", "c_proj.weight", "c_fc.weight")):
        return weight.T
    if name.endswith(("q_proj.weight", "k_proj.weight")):
        # llama.cpp rotates adjacent pairs of a head's dimensions, and transformers its two halves.
        half = config["hidden_size"] // config["num_attention_heads"] // 2
        return weight.view(-1, 2, half, weight.shape[1]).transpose(1, 2).reshape(weight.shape)
    return weight


def export(folder, target):
    """Write the model in fp32."""
    from safetensors.torch import load_file

    config = json.loads((folder / "config.json").read_bytes())
    family = config["model_type"]
    writer = gguf.GGUFWriter(target, family)
    layers = {"gpt2": describe_gpt2, "llama": describe_llama}[family](writer, config)
    writer.add_block_count(layers)
    add_tokenizer(writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[family.upper()], layers)
    for name, weight in load_file(folder / "model.safetensors").items():
        if not name.endswith(".attn.bias"):  # GPT-2's causal mask
            tensor = arranged(name, weight.float(), config).contiguous().numpy()
            writer.add_tensor(names.get_name(name, (".weight", ".bias")), tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def results(source, target):
    """Copy the `tokens` and `logits` that llama-results wrote."""
    np.savez(target, **{tensor.name: tensor.data for tensor in gguf.GGUFReader(source).tensors})


if __name__ == "__main__":
    {"export": export, "results": results}[sys.argv[1]](*map(Path, sys.argv[2:]))
