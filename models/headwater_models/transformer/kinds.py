"""Tells a checkpoint's kind from its config, without loading weights."""

import json
from pathlib import Path
from typing import Literal

Kind = Literal["classifier", "causal_lm", "masked_lm", "encoder"]
Task = Literal["single_label", "multi_label", "numeric"]
Overflow = Literal["error", "truncate", "window"]

_SUFFIXES: dict[str, Kind] = {
    "ForSequenceClassification": "classifier",
    "ForCausalLM": "causal_lm",
    "LMHeadModel": "causal_lm",
    "ForMaskedLM": "masked_lm",
    "ForPreTraining": "masked_lm",
}


def kind_of(folder: Path) -> Kind:
    config = json.loads((folder / "config.json").read_bytes())
    declared = (config.get("architectures") or [""])[0]
    kind: Kind = next(
        (kind for end, kind in _SUFFIXES.items() if declared.endswith(end)), "encoder"
    )
    if kind == "masked_lm" and config["model_type"] == "electra" and "PreTraining" in declared:
        return "encoder"  # ELECTRA's discriminator has no vocabulary head
    # A sentence-transformers model may keep its base model's class name without that head.
    if kind != "classifier" and (folder / "modules.json").exists():
        return "encoder"
    return kind
