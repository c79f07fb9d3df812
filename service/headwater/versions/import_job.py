"""Copies a hub model into the registry, so that replicas and backups need no hub."""

from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from headwater.jobs.context import JobContext
from headwater.schemas.models import ImportRequest
from headwater.storage import hub
from headwater_models.card import CARD
from headwater_models.errors import InputError
from headwater_models.transformer.kinds import unsupported_head
from headwater_models.transformer.probe import Probe, load_checked


def run(job: JobContext) -> dict[str, Any]:
    request = ImportRequest.model_validate(job.spec)
    downloader = ThreadPoolExecutor(1)
    download = downloader.submit(job.storage.catalog.locate, request.source, request.revision)
    downloader.shutdown(wait=False)  # a cancelled job does not wait for its download
    while not wait([download], timeout=0.25).done:
        job.report(0.9 * (hub.downloads.get(request.source) or 0))
    folder = download.result()
    if (folder / CARD).exists():  # a card can name folders and models on this server
        raise InputError(
            f"{request.source} holds a {CARD}, which only this server may write. Serve it with "
            "--model if you trust it.",
            param="source",
        )
    job.report(0.9)
    _check_servable(request, folder)
    kind = hub.kind_of(folder, encoder_only=request.encoder_only)
    record: dict[str, Any] = {"source": request.source, "revision": folder.name}
    if request.encoder_only and kind == "encoder":
        record["encoder_only"] = True
    verdict = record, request.promote == "always"
    version = job.publish_with_decision(request.name, kind, folder, lambda: verdict, stage="import")
    return {"model": version.name, "version": version.version, "revision": version.revision}


def _check_servable(request: ImportRequest, folder: Path) -> None:
    """Load and run the model, so that one that cannot answer never replaces a live version."""
    if not request.encoder_only and (head := unsupported_head(folder)):
        raise _needs_encoder_only(
            f"{request.source} is a {head}, which Headwater cannot run.",
            "embeddings, attention and training classifiers",
        )
    try:
        model = load_checked(folder, "fp32", "cpu", Probe()).model
    except InputError as error:
        raise InputError(error.message, code=error.code, param="source") from error
    except MemoryError:
        raise
    except Exception as error:  # safetensors, tokenizers and transformers each have their own
        reason = next(iter(str(error).strip().splitlines()), "")[:200]
        raise InputError(
            f"{request.source} is not a text model that Headwater can run "
            f"({type(error).__name__}: {reason}). Choose another.",
            code="unsupported_model",
            param="source",
        ) from error
    if not request.encoder_only and model.kind == "encoder" and model.pooling.unsupported:
        raise _needs_encoder_only(
            f"{request.source} uses {model.pooling.unsupported}. Headwater does not support that, "
            "so it cannot give the model's sentence embeddings.",
            "token embeddings, attention and training classifiers",
        )


def _needs_encoder_only(cause: str, uses: str) -> InputError:
    return InputError(
        f"{cause} Set `encoder_only` to true to import its encoder alone, for {uses}.",
        code="unsupported_model",
        param="encoder_only",
    )
