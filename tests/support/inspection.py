"""What transformers finds inside a model, and how to read a binary reply."""

import json
from functools import cache

import torch
from safetensors.numpy import load

BINARY = {"Accept": "application/octet-stream"}


@cache
def _oracle(source):
    from transformers import AutoModel, AutoTokenizer

    model = AutoModel.from_pretrained(source, attn_implementation="eager", dtype=torch.float32)
    return AutoTokenizer.from_pretrained(source), model.eval().requires_grad_(False)


def body(source):
    return _oracle(source)[1]


def inside(source, text, pair=None, **options):
    """The token ids, and the model's output with every attention map and hidden state."""
    tokenizer, model = _oracle(source)
    inputs = tokenizer(text, pair, return_tensors="pt", **options)
    output = model(**inputs, output_attentions=True, output_hidden_states=True)
    return inputs["input_ids"][0].tolist(), output


def unpack(response):
    assert response.status_code == 200, response.text
    arrays = load(response.content)
    return json.loads(arrays.pop("json").tobytes()), arrays
