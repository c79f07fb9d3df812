"""Pretrained models: the built-ins, `--model` flags, and their files."""

import glob
import hashlib
import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from headwater.errors import InvalidError, ModelUnavailableError
from headwater.schemas.base import NAME
from headwater.schemas.models import HUB_ID
from headwater.storage.artifacts import file_hash
from headwater.storage.model_version import ModelVersion
from headwater_models.card import read_card
from headwater_models.errors import InputError
from headwater_models.transformer import kinds
from headwater_models.transformer.files import weight_names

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
OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*"]
_COMMIT = r"[0-9a-f]{40}"
_ENCODER_SUFFIX = "#encoder"

# The share of each running download that has arrived, by hub id.
downloads: dict[str, float] = {}


def parse_model_flag(flag: str) -> ModelVersion:
    """`NAME=FOLDER`, `NAME=HUB_ID` or `NAME=HUB_ID@REVISION`, optionally ending in `#encoder`."""
    name, _, source = flag.removesuffix(_ENCODER_SUFFIX).partition("=")
    if not re.fullmatch(NAME, name) or not source:
        raise InvalidError(
            f"--model {flag!r} must be NAME=HUB_ID, NAME=HUB_ID@REVISION or NAME=FOLDER, with a "
            "name of letters, digits, '.', '-' and '_'."
        )
    record = {"encoder_only": True} if flag.endswith(_ENCODER_SUFFIX) else {}
    folder = Path(source).expanduser()
    source, _, revision = source.partition("@")
    if folder.is_dir() or not re.fullmatch(HUB_ID, source):
        return ModelVersion(name, 1, None, str(folder.resolve()), record=record)
    return ModelVersion(name, 1, None, source, revision or None, record=record)


def format_model_flag(model: ModelVersion) -> str:
    """The inverse of `parse_model_flag`."""
    pinned = model.revision and not Path(model.source).is_absolute()
    revision = f"@{model.revision}" if pinned else ""
    suffix = _ENCODER_SUFFIX if model.record.get("encoder_only") else ""
    return f"{model.name}={model.source}{revision}{suffix}"


def fetch(source: str, revision: str | None, *, offline: bool) -> Path:
    """The model's folder. The hub is asked only where a branch points, and for missing files."""
    if Path(source).is_absolute():
        return _checked_folder(Path(source), revision)
    folder = None
    try:
        # A complete cached commit needs no request. A partial one raises FileNotFoundError.
        if re.fullmatch(_COMMIT, revision or "") and _is_listed(source, revision):
            with suppress(FileNotFoundError):
                folder = _download(source, revision, offline=True)
        folder = folder or _download(source, revision, offline=offline)
    except InputError as error:
        raise ModelUnavailableError(error.message, code=error.code, param="model") from error
    except Exception as error:  # the hub's client raises its own, its HTTP library's and the OS's
        raise _download_error(source, error, offline=offline) from error
    if not _is_listed(source, folder.name) and (
        not _has_weights(folder) or _may_lack_modules(source, folder)
    ):
        raise _not_downloaded(source, "the cache may hold only part of it, and the hub is offline")
    if not _has_weights(folder):
        raise ModelUnavailableError(
            f"{source} has no config.json with weights in safetensors, the only format that "
            "Headwater loads. Convert it with save_pretrained(), and pass --model NAME=FOLDER.",
            param="model",
        )
    return folder


def revision_of(source: str, folder: Path) -> str:
    """The hub's commit or, for a plain folder, a hash of its weights."""
    if not Path(source).is_absolute():
        return folder.name
    hashes = "".join(file_hash(path) for path in sorted(folder.glob("*.safetensors")))
    return "sha256:" + hashlib.sha256(hashes.encode()).hexdigest()[:40]


def kind_of(folder: Path, *, encoder_only: bool = False) -> str:
    if encoder_only and kinds.kind_of(folder) == "tagger":
        return "encoder"
    if card := read_card(folder):
        made_here = {"ngram": "causal_lm", "lstm": "causal_lm"}
        if card["architecture"] != "transformer":
            return str(made_here.get(card["architecture"], card["architecture"]))
    return kinds.kind_of(folder)


def kind_of_flag(model: ModelVersion, folder: Path) -> str:
    """A `--model` flag's kind. The flag must ask for the encoder if a head would be dropped."""
    encoder_only = bool(model.record.get("encoder_only"))
    if not encoder_only and (head := kinds.unsupported_head(folder)):
        raise ModelUnavailableError(
            f"Model {model.name!r} is a {head}, which Headwater cannot run. To serve its encoder "
            f"alone, for embeddings and attention, end its --model flag with {_ENCODER_SUFFIX}.",
            code="unsupported_model",
            param="model",
        )
    return kind_of(folder, encoder_only=encoder_only)


def _download(source: str, revision: str | None, *, offline: bool) -> Path:
    """Fetch the files that the cache lacks. Uses the cache alone if the hub cannot be reached."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class Progress(tqdm):
        arrived = 0.0

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            self.arrived += n or 0  # a disabled bar does not update its own count
            if self.total and self.total > 2**20:  # a bar of bytes, not of files
                downloads[source] = min(max(downloads.get(source, 0), self.arrived / self.total), 1)

    get = partial(snapshot_download, source, local_files_only=offline)
    if not offline:
        downloads[source] = 0
    try:
        small = get(revision=revision, allow_patterns=SMALL_FILES, ignore_patterns=OTHER_RUNTIMES)
        folder = Path(str(small))
        # The index, which names the shards, is among the small files.
        weights = [glob.escape(name) for name in weight_names(folder)]
        get(revision=folder.name, allow_patterns=weights, tqdm_class=Progress)
        return folder
    finally:
        if not offline:
            downloads.pop(source, None)


def _is_listed(source: str, commit: str | None) -> bool:
    """Whether the cache has the commit's list of files, by which the hub's library checks it."""
    from huggingface_hub import get_cached_repo_tree
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    try:
        return bool(get_cached_repo_tree(source, revision=commit))
    except CachedRepoTreeNotFoundError:
        return False


def _may_lack_modules(source: str, folder: Path) -> bool:
    """Whether this could be a sentence-transformers model without the files that say how to pool.

    transformers caches only the files that it reads, and no list by which to check the rest.
    """
    from huggingface_hub import try_to_load_from_cache

    bare_encoder = kinds.kind_of(folder) == "encoder" and not kinds.unsupported_head(folder)
    if not (bare_encoder or source.startswith("sentence-transformers/")):
        return False
    name = "sentence_bert_config.json" if (folder / "modules.json").exists() else "modules.json"
    return try_to_load_from_cache(source, name, revision=folder.name) is None


def _has_weights(folder: Path) -> bool:
    return all(os.access(folder / name, os.R_OK) for name in ["config.json", *weight_names(folder)])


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


def _download_error(source: str, error: Exception, *, offline: bool) -> ModelUnavailableError:
    if offline:
        return _not_downloaded(
            source, "not all of it is on this machine, and the server is offline"
        )
    responses = (getattr(one, "response", None) for one in (error, error.__cause__))
    if any(response is not None and response.status_code in (401, 403) for response in responses):
        return ModelUnavailableError(
            f"The Hugging Face hub refused access to {source}: it is gated, private or misspelled. "
            "Accept its terms on the hub, and set HF_TOKEN, for the server and its workers, to a "
            "token of that account.",
            code="model_download_failed",
            param="model",
        )
    reason = next(iter(str(error).strip().splitlines()), "")[:160]
    return _not_downloaded(source, f"{type(error).__name__}: {reason}")


def _not_downloaded(source: str, reason: str) -> ModelUnavailableError:
    return ModelUnavailableError(
        f"Could not download {source} from the Hugging Face hub ({reason}). Run `headwater pull "
        f"{source}` where the hub can be reached, or supply a copy with --model NAME=FOLDER.",
        code="model_download_failed",
        param="model",
    )
