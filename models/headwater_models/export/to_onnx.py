"""A classifier or tagger as one ONNX graph, from `input_ids` and `attention_mask` to `logits`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnxruntime
import torch
from torch import Tensor, nn
from transformers import AutoTokenizer

from headwater_models.export.files import INPUTS, as_inputs, write_served_tokenizer
from headwater_models.export.served import Served
from headwater_models.transformer.fallback import model_class

FILE = "model.onnx"
OPSET = 18


class Graph(nn.Module):
    """All the work between the tokenizer and the logits. Inputs are padded on the right."""

    def __init__(self, served: Served, padding_id: int) -> None:
        super().__init__()
        self.head, self.description = served.head, served.description
        self.separator_id = served.separator_id
        offset = served.description.offset if served.description else 0
        self.offset = nn.Buffer(torch.tensor([offset], dtype=torch.float64))
        model = model_class(served.config, "encoder" if self.head else served.plan.kind)
        self.model = model.from_pretrained(
            served.plan.weights,
            dtype=torch.float32,
            attn_implementation="eager",
            use_safetensors=True,
            trust_remote_code=False,
        )
        config = self.model.config
        config.use_cache = False
        if getattr(config, "pad_token_id", None) is None:
            config.pad_token_id = padding_id
        self.padding_id = config.pad_token_id
        if self.head and config.is_encoder_decoder:
            self.model = self.model.get_encoder()

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        # A decoder's head finds a text's last token by the padding id, and not by the mask.
        ids = torch.where(attention_mask == 0, self.padding_id, input_ids)
        inputs = {"input_ids": ids, "attention_mask": attention_mask}
        if self.separator_id is not None:  # the type is 1 after the first separator
            separators = (ids == self.separator_id).long()
            inputs["token_type_ids"] = (separators.cumsum(1) - separators > 0).long()
        output = self.model(**inputs)
        if not (self.head and self.description):
            logits: Tensor = output.logits
            return logits
        states = output.last_hidden_state  # (batch, tokens, width)
        if self.description.pooling == "cls":
            logits = self.head(states[:, 0])
        else:
            present = attention_mask[..., None].float()
            logits = self.head((states * present).sum(1) / present.sum(1))
        return logits.double() + self.offset if self.description.offset else logits


def write(served: Served, target: Path) -> None:
    write_served_tokenizer(served, target, types=False)
    tokenizer = _tokenizer(target)
    sample = tokenizer(["One text.", "And a longer one."], padding=True, return_tensors="pt")
    axes = {0: "batch", 1: "tokens"}
    program = torch.onnx.export(
        Graph(served, tokenizer.pad_token_id).eval().requires_grad_(False),
        tuple(sample[name] for name in INPUTS),
        input_names=INPUTS,
        output_names=["logits"],
        dynamic_shapes=(axes, axes),
        opset_version=OPSET,
        verbose=False,
    )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the server's paths
    program.save(target / FILE)  # weights too large for one file go to model.onnx.data


def run(served: Served, target: Path) -> Iterator[Tensor]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(target / FILE, options, ["CPUExecutionProvider"])
    tokenizer = _tokenizer(target)
    for batch in served.batches:
        inputs = tokenizer(as_inputs(batch), padding=True, truncation=True, return_tensors="np")
        [logits] = session.run(["logits"], dict(inputs))
        for row, length in zip(logits, inputs["attention_mask"].sum(1), strict=True):
            yield torch.from_numpy(row[:length] if served.plan.kind == "tagger" else row)


def _tokenizer(folder: Path) -> Any:
    return AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
