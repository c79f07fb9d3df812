"""A whole transformers checkpoint, head included, as a folder that `pipeline` loads."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import transformers
from torch import Tensor

from headwater_models.export.files import as_inputs, copy_network, update_config
from headwater_models.export.served import Served
from headwater_models.export.usage import PIPELINES

_COPIED = (
    *("*token*.json", "vocab*", "merges.txt", "*.model", "*.spm", "*.codes", "*.jinja"),
    "generation_config.json",
)


def write(served: Served, target: Path) -> None:
    source = served.plan.weights
    copy_network(source, target)
    # Copied, and not saved again: a trained tagger's tokenizer holds its rule for words.
    for file in {file for pattern in _COPIED for file in source.glob(pattern)}:
        shutil.copyfile(file, target / file.name)
    update_config(target / "tokenizer_config.json", {"model_max_length": served.max_tokens})


def run(served: Served, target: Path) -> Iterator[Tensor]:
    """A pipeline's own results are rounded or grouped, so its tokenizer and model are called."""
    kind, load = served.plan.kind, transformers.pipeline
    pipeline: Any = load(PIPELINES[kind], str(target), device="cpu")  # type: ignore[call-overload]
    for batch in served.batches:
        for text in as_inputs(batch):
            inputs = pipeline.tokenizer([text], truncation=True, return_tensors="pt")
            output = pipeline.model(**inputs)
            [rows] = output.last_hidden_state if kind == "encoder" else output.logits
            yield rows if kind in ("classifier", "tagger") else rows[-1].clone()
