"""The tokenizer, config and weights files that the formats have in common."""

import copy
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from headwater_models.classifier.data.examples import Pair
from headwater_models.export.served import Served
from headwater_models.transformer.checkpoint import weight_files
from headwater_models.transformer.files import read_json

INPUTS = ["input_ids", "attention_mask"]
_OUTDATED = ("auto_map", "custom_pipelines", "torch_dtype", "_name_or_path")


def write_served_tokenizer(served: Served, target: Path, *, types: bool) -> None:
    """The tokenizer as it is served, with its lowercasing and its length limit.

    It is of the generic class, since a model's own class would rebuild its usual normalizer.
    """
    from transformers import AutoTokenizer, PreTrainedTokenizerFast

    own: Any = AutoTokenizer.from_pretrained(served.plan.weights, trust_remote_code=False)
    backend = copy.deepcopy(served.tokenizer.backend)
    backend.enable_truncation(served.max_tokens, direction=own.truncation_side)
    padding = {"pad_token": own.pad_token or own.eos_token or own.unk_token}
    PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_max_length=served.max_tokens,
        model_input_names=[*INPUTS, "token_type_ids"] if types else INPUTS,
        padding_side="right",
        truncation_side=own.truncation_side,
        **own.special_tokens_map | padding,
    ).save_pretrained(target)
    # transformers 4 knows the generic class by this name alone.
    update_config(target / "tokenizer_config.json", {"tokenizer_class": "PreTrainedTokenizerFast"})


def copy_network(source: Path, target: Path) -> None:
    """Its weights and config. It loads in fp32, as it is served, however it is stored."""
    index = source.glob("*.safetensors.index.json")
    for file in [source / "config.json", *index, *weight_files(source)]:
        (copied := target / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copied)
    update_config(target / "config.json", {"dtype": "float32"})


def update_config(file: Path, changes: dict[str, Any]) -> None:
    """Also drops the settings that name code, which no export holds, or the server's folders."""
    config = {key: value for key, value in read_json(file).items() if key not in _OUTDATED}
    file.write_text(json.dumps(config | changes, indent=1))


def as_inputs(batch: Sequence[Pair]) -> list[Any]:
    """Texts or pairs, as transformers and sentence-transformers take them."""
    return [text if second is None else (text, second) for text, second in batch]
