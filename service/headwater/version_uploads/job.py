"""Runs an uploaded version, compares it with the live one, and stores it."""

import shutil
from typing import Any

from headwater.errors import ConflictError
from headwater.jobs.context import JobContext, Verdict
from headwater.schemas.version_uploads import UploadedVersion
from headwater.storage.job_inputs import INPUT
from headwater.storage.model_version import UPLOADED, ModelVersion
from headwater.version_uploads.archive import read_manifest
from headwater.version_uploads.contents import Contents, refusing
from headwater.version_uploads.encoders import find_text_encoder, name_encoder, share_base
from headwater.version_uploads.promotion import Upload
from headwater.version_uploads.submission import UploadSpec
from headwater.version_uploads.trial import try_model
from headwater.versions.archive_format import MANIFEST
from headwater_models.notices import Notice

STAGE = "upload"
_UNVERIFIED = Notice(
    "unverified",
    "The archive listed no hashes. Nor does it say which texts it trained on, so an evaluation "
    "here cannot leave those out.",
)


def run(job: JobContext) -> dict[str, Any]:
    version = job.published(STAGE) or _store(job, UploadSpec.model_validate(job.spec))
    identity = {"model": version.name, "version": version.version, "kind": version.kind}
    notices = [] if version.record[UPLOADED]["model"] else [_UNVERIFIED]
    fields = version.record | identity | {"notices": notices}
    return UploadedVersion.model_validate(fields).model_dump(mode="json")


def _store(job: JobContext, spec: UploadSpec) -> ModelVersion:
    if (unpacked := job.load(INPUT)) is None:
        message = "The archive is gone, as it is after a restore from a backup. Upload it again."
        raise ConflictError(message, code="input_lost")
    catalog, folder = job.storage.catalog, job.scratch / "version"
    shutil.copytree(unpacked, folder)
    job.report(0.2)
    with refusing():
        contents = Contents.read(folder, read_manifest(folder))
        (folder / MANIFEST).unlink(missing_ok=True)
        if encoder := find_text_encoder(contents, catalog):
            name_encoder(folder, encoder)
        base = share_base(contents, catalog, job.settings)
        job.report(0.4)
        try_model(job, contents.kind, folder)
    local = {"encoder": base and base.model_dump()} if "encoder" in contents.record else {}

    def judge() -> Verdict:
        promotion = Upload(job, spec.name, contents).promotion(spec.promote)
        changes = local | {"promotion": promotion}
        contents.write_report(changes)
        origin = {UPLOADED: contents.uploaded.model_dump()}
        return contents.record | changes | origin, promotion["promoted"]

    return job.publish_with_decision(spec.name, contents.kind, folder, judge, stage=STAGE)
