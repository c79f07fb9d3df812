"""Tells a checkpoint's kind from its config, without loading weights."""

from pathlib import Path
from typing import Literal

from headwater_models.transformer.files import read_json

Kind = Literal["classifier", "tagger", "causal_lm", "masked_lm", "encoder"]
Task = Literal["single_label", "multi_label", "numeric"]
Overflow = Literal["error", "truncate", "window"]

_SUFFIXES: dict[str, Kind] = {
    "ForSequenceClassification": "classifier",
    "ForTokenClassification": "tagger",
    "ForCausalLM": "causal_lm",
    "LMHeadModel": "causal_lm",
    "ForMaskedLM": "masked_lm",
    "ForPreTraining": "masked_lm",
}


def kind_of(folder: Path) -> Kind:
    """The head that is served. With none, or with an unsupported one, it is an encoder."""
    config = read_json(folder / "config.json")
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


def unsupported_head(folder: Path) -> str | None:
    """The checkpoint's class, if serving it as an encoder would drop its head or its decoder."""
    if kind_of(folder) != "encoder" or (folder / "modules.json").exists():
        return None
    config = read_json(folder / "config.json")
    declared: str = (config.get("architectures") or [""])[0]
    if declared.endswith(("EncoderModel", "ElectraForPreTraining")):
        return None
    has_head = declared and (not declared.endswith("Model") or "Head" in declared)
    if has_head or config.get("is_encoder_decoder"):
        return declared[:80] or "encoder-decoder"
    return None
