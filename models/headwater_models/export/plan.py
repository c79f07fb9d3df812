"""What is to be exported, and what can be known of that without loading the model."""

import math
from dataclasses import dataclass
from pathlib import Path

from safetensors import safe_open

from headwater_models.card import read_card
from headwater_models.classifier.description import ARCHITECTURE, Description
from headwater_models.export.formats import Format
from headwater_models.transformer.files import read_json, weight_names
from headwater_models.transformer.kinds import Kind

LIBRARIES: dict[Format, tuple[str, ...]] = {
    "onnx": ("onnx", "onnxscript", "onnxruntime"),
    "sentence-transformers": ("sentence_transformers",),
    "transformers": (),
}
# The families whose classification head is dense layers on the first token: each layer's name in
# a checkpoint, and its activation.
_ROBERTA_HEAD = (("classifier.dense", "tanh"), ("classifier.out_proj", None))
FIRST_TOKEN_HEADS = {
    "bert": (("pooler.dense", "tanh"), ("classifier", None)),
    "distilbert": (("pre_classifier", "relu"), ("classifier", None)),
} | dict.fromkeys(["roberta", "xlm-roberta", "camembert", "mpnet"], _ROBERTA_HEAD)


@dataclass(frozen=True)
class Plan:
    name: str
    version: int
    kind: Kind
    format: Format
    folder: Path
    weights: Path
    """The folder of its transformer: `folder`, or a frozen head's encoder."""

    @property
    def memory_bytes(self) -> int:
        """Roughly the most that the weights take at once: ONNX's tools hold several copies."""
        parameters = 0
        for name in weight_names(self.weights):
            with safe_open(self.weights / name, "numpy") as tensors:
                shapes = (tensors.get_slice(key).get_shape() for key in tensors.keys())  # noqa: SIM118
                parameters += sum(map(math.prod, shapes))
        return 4 * parameters * (3 if self.format == "onnx" else 2)


def obstacle(folder: Path, format: Format) -> str | None:
    """Why this version cannot have a format that others of its kind can."""
    architecture = (read_card(folder) or {}).get("architecture")
    if architecture in ("ngram", "lstm"):
        return f"an `{architecture}` model is not a transformer"
    if architecture == ARCHITECTURE:
        return _trained_obstacle(Description.read(folder), format)
    family = read_json(folder / "config.json").get("model_type")
    if format == "sentence-transformers" and family not in FIRST_TOKEN_HEADS:
        return f"the head of a {family} classifier cannot be written as that library's modules"
    return None


def _trained_obstacle(description: Description, format: Format) -> str | None:
    if description.body != "transformer":
        return f"the `{description.body}` baseline is not a transformer"
    if format == "transformers":
        return "that library's classifiers cannot pool and calibrate as a head trained here does"
    if format == "sentence-transformers" and description.offset:
        return "its values are too far from 0 for that library's fp32 outputs"
    return None
