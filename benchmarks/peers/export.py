"""Writes a model as ONNX, plain, fused and int8. Runs in the `runtimes` environment:

python -m benchmarks.peers.export MODEL_FOLDER classify|embed OUTPUT_FOLDER
"""

import sys
from pathlib import Path

import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer


class Graph(torch.nn.Module):
    """All the work after tokenizing, so that none is left to Python."""

    def __init__(self, folder, task):
        super().__init__()
        self.task = task
        auto = AutoModelForSequenceClassification if task == "classify" else AutoModel
        self.model = auto.from_pretrained(folder, attn_implementation="eager")

    def forward(self, input_ids, attention_mask):
        bias = (1.0 - attention_mask[:, None, None, :].float()) * -1e4
        output = self.model(input_ids=input_ids, attention_mask=bias)
        if self.task == "classify":
            return output.logits.softmax(-1)
        total = (output.last_hidden_state * attention_mask[:, :, None]).sum(1)
        return torch.nn.functional.normalize(total, dim=1)


def export(folder, task, target):
    target.mkdir(parents=True, exist_ok=True)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    sample = tokenizer(["one text", "and a longer one"], padding=True, return_tensors="pt")
    names = ["input_ids", "attention_mask"]
    graph = Graph(folder, task).eval()
    torch.onnx.export(
        graph,
        tuple(sample[name] for name in names),
        target / "plain.onnx",
        input_names=names,
        output_names=["output"],
        dynamic_axes={
            **{name: {0: "batch", 1: "tokens"} for name in names},
            "output": {0: "batch"},
        },
        opset_version=17,
        dynamo=False,
    )
    config = graph.model.config
    fused = optimize_model(
        str(target / "plain.onnx"), "bert", config.num_attention_heads, config.hidden_size
    )
    print("Fused:", {op: n for op, n in fused.get_fused_operator_statistics().items() if n})
    fused.save_model_to_file(str(target / "fp32.onnx"))
    quantize_dynamic(
        target / "fp32.onnx",
        target / "int8.onnx",
        weight_type=QuantType.QInt8,
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )
    tokenizer.backend_tokenizer.save(str(target / "tokenizer.json"))  # last: it marks the end


if __name__ == "__main__":
    export(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
