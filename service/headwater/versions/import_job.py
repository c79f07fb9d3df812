"""Copies a hub model into the registry, so that replicas and backups need no hub."""

from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

from headwater.jobs.context import JobContext
from headwater.schemas.models import ImportRequest
from headwater.storage import hub
from headwater_models.card import CARD
from headwater_models.errors import InputError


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
    record = {"source": request.source, "revision": folder.name}
    version = job.publish(
        request.name,
        hub.kind_of(folder),
        folder,
        record,
        stage="import",
        promote=request.promote == "always",
    )
    return {"model": version.name, "version": version.version, "revision": version.revision}
