"""Pretrained models: the built-ins, `--model` flags, and their files."""

import hashlib
import json
import os
import re
from functools import partial
from pathlib import Path

from headwater.errors import InvalidError, ModelUnavailableError
from headwater.schemas.base import NAME
from headwater.schemas.models import HUB_ID
from headwater.storage.artifacts import file_hash
from headwater.storage.model_version import ModelVersion
from headwater_models.card import read_card
from headwater_models.transformer import kinds

# Pinned to commits, so that a built-in's results never change.
_PINNED = {
    ("sentiment", "classifier"): (
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "714eb0fa89d2f80546fda750413ed43d93601a13",
    ),
    ("gpt2", "causal_lm"): ("openai-community/gpt2", "607a30d783dfa663caf39e06633721c8d4cfcd7e"),
    ("bert", "masked_lm"): (
        "google-bert/bert-base-uncased",
        "86b5e0934494bd15c9632b12f734a8a67f723594",
    ),
    ("minilm", "encoder"): (
        "sentence-transformers/all-MiniLM-L6-v2",
        "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    ),
    ("multilingual", "encoder"): (
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    ),
}
BUILT_INS = {name: ModelVersion(name, 1, kind, *at) for (name, kind), at in _PINNED.items()}

SMALL_FILES = ["*.json", "*.txt", "*.model", "[0-9]_*/model.safetensors"]
WEIGHTS = ["model.safetensors", "model-*.safetensors"]
OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*"]

# The share of each running download that has arrived, by hub id.
downloads: dict[str, float] = {}


def parse_model_flag(flag: str) -> ModelVersion:
    """`NAME=FOLDER`, `NAME=HUB_ID` or `NAME=HUB_ID@REVISION`."""
    name, _, source = flag.partition("=")
    if not re.fullmatch(NAME, name) or not source:
        raise InvalidError(
            f"--model {flag!r} must be NAME=HUB_ID, NAME=HUB_ID@REVISION or NAME=FOLDER, with a "
            "name of letters, digits, '.', '-' and '_'."
        )
    folder = Path(source).expanduser()
    source, _, revision = source.partition("@")
    if folder.is_dir() or not re.fullmatch(HUB_ID, source):
        return ModelVersion(name, 1, None, str(folder.resolve()))
    return ModelVersion(name, 1, None, source, revision or None)


def fetch(source: str, revision: str | None, *, offline: bool) -> Path:
    """The model's folder. The network is used only for a model that is not here yet."""
    if Path(source).is_absolute():
        return _checked_folder(Path(source), revision)
    if folder := downloaded(source, revision):
        return folder
    if offline:
        raise _not_downloaded(source, "it is not on this machine, and the server runs offline")

    try:
        folder = _download(source, revision)
    except Exception as error:  # the hub's client raises its own, its HTTP library's and the OS's
        reason = next(iter(str(error).strip().splitlines()), "")[:160]
        raise _not_downloaded(source, f"{type(error).__name__}: {reason}") from error
    if not _has_weights(folder):
        raise ModelUnavailableError(
            f"{source} has no config.json with weights in safetensors, the only format that "
            "Headwater loads. Convert it with save_pretrained(), and pass --model NAME=FOLDER.",
            param="model",
        )
    return folder


def downloaded(source: str, revision: str | None) -> Path | None:
    """A hub model's folder in the local cache, if all of it is there."""
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(source, "config.json", revision=revision)
    folder = Path(config).parent if isinstance(config, str) else None
    return folder if folder and _has_weights(folder) else None


def revision_of(source: str, folder: Path) -> str:
    """The hub's commit or, for a plain folder, a hash of its weights."""
    if not Path(source).is_absolute():
        return folder.name
    hashes = "".join(file_hash(path) for path in sorted(folder.glob("*.safetensors")))
    return "sha256:" + hashlib.sha256(hashes.encode()).hexdigest()[:40]


def kind_of(folder: Path) -> str:
    if card := read_card(folder):
        made_here = {"ngram": "causal_lm", "lstm": "causal_lm"}
        if card["architecture"] != "transformer":
            return str(made_here.get(card["architecture"], card["architecture"]))
    return kinds.kind_of(folder)


def _download(source: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class Progress(tqdm):
        arrived = 0.0

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            self.arrived += n or 0  # a disabled bar does not update its own count
            if self.total and self.total > 2**20:  # a bar of bytes, not of files
                downloads[source] = min(max(downloads.get(source, 0), self.arrived / self.total), 1)

    get = partial(snapshot_download, source, ignore_patterns=OTHER_RUNTIMES)
    downloads[source] = 0
    try:
        commit = Path(str(get(revision=revision, allow_patterns=SMALL_FILES))).name
        # Weights last, so that their presence marks a complete download.
        return Path(str(get(revision=commit, allow_patterns=WEIGHTS, tqdm_class=Progress)))
    finally:
        downloads.pop(source, None)


def _has_weights(folder: Path) -> bool:
    index = folder / "model.safetensors.index.json"
    shards = json.loads(index.read_bytes())["weight_map"].values() if index.exists() else []
    weights = set(shards) or {"model.safetensors"}
    return all(os.access(folder / name, os.R_OK) for name in ["config.json", *weights])


def _checked_folder(folder: Path, revision: str | None) -> Path:
    """Any caller can see these errors, so they give the folder's name and not its path."""
    if not (read_card(folder) or _has_weights(folder)):
        raise ModelUnavailableError(
            f"The folder {folder.name!r} holds no config.json with weights in safetensors. Point "
            "--model at a folder written by save_pretrained().",
            param="model",
        )
    if revision and revision_of(str(folder), folder) != revision:
        raise ModelUnavailableError(
            f"The weights in {folder.name!r} have changed since they were first used ({revision}). "
            "Put the earlier ones back, or train again on the new ones.",
            param="model",
        )
    return folder


def _not_downloaded(source: str, reason: str) -> ModelUnavailableError:
    return ModelUnavailableError(
        f"Could not download {source} from the Hugging Face hub ({reason}). Run `headwater pull "
        f"{source}` where the hub can be reached, or supply a copy with --model NAME=FOLDER.",
        code="model_download_failed",
        param="model",
    )
