"""A classifier as a sentence-transformers folder whose last modules are its head."""

import json
from collections.abc import Iterator
from pathlib import Path

from sentence_transformers import SentenceTransformer
from torch import Tensor

from headwater_models.classifier.inference.encoder import MODULES
from headwater_models.classifier.inference.head import Dense, Head
from headwater_models.export.files import as_inputs, copy_network, write_served_tokenizer
from headwater_models.export.plan import FIRST_TOKEN_HEADS
from headwater_models.export.served import Served
from headwater_models.export.usage import encoder_config
from headwater_models.transformer.checkpoint import Checkpoint


def write(served: Served, target: Path) -> None:
    copy_network(served.plan.weights, target)
    write_served_tokenizer(served, target, types=served.tokenizer.typed)
    if served.head:
        (target / "config.json").write_bytes(encoder_config(target / "config.json"))
    (served.head or _imported_head(served)).write(target, before=MODULES)
    mean = bool(served.head and served.description and served.description.pooling == "mean")
    pooling = {"pooling_mode_mean_tokens": mean, "pooling_mode_cls_token": not mean}
    configs = {
        f"{MODULES[1][1]}/config.json": {"word_embedding_dimension": served.width, **pooling},
        "sentence_bert_config.json": {"max_seq_length": served.max_tokens},
    }
    for name, config in configs.items():
        (target / name).parent.mkdir(exist_ok=True)
        (target / name).write_text(json.dumps(config))


def run(served: Served, target: Path) -> Iterator[Tensor]:
    model = SentenceTransformer(str(target), device="cpu", local_files_only=True)
    for batch in served.batches:
        yield from model.encode(as_inputs(batch), convert_to_tensor=True, show_progress_bar=False)


def _imported_head(served: Served) -> Head:
    family = served.config.model_type
    tensors = Checkpoint(served.plan.weights, family)
    layers = (
        Dense(tensors[f"{name}.weight"], tensors[f"{name}.bias"], activation)
        for name, activation in FIRST_TOKEN_HEADS[family]
    )
    return Head(tuple(layers), normalize=False)
