"""Reads an unpacked archive's kind, record and report, and checks that replies can show them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from headwater.errors import HeadwaterError
from headwater.regression.loading import load_reply
from headwater.regression.saved_fits import metrics
from headwater.schemas.classifiers import SplitRows
from headwater.schemas.language_models import LanguageModelReport, LanguageModelSummary
from headwater.schemas.taggers import TaggerReport, TaggerSummary
from headwater.schemas.version_uploads import Uploaded
from headwater.storage import hub
from headwater.version_uploads.archive import bad_archive
from headwater.versions.archive_format import Manifest
from headwater.versions.redaction import FLAG
from headwater.versions.reports import REPORT, SPLITS
from headwater_models.card import read_card
from headwater_models.classifier.options import Options
from headwater_models.classifier.report import Report, Summary
from headwater_models.errors import InputError
from headwater_models.records import Result

Fields = dict[str, Any]

# For each kind that is trained into a report: that report, and the part that is its record.
_REPORTS: dict[str, tuple[type[BaseModel], type[BaseModel]]] = {
    "classifier": (Report, Summary),
    "tagger": (TaggerReport, TaggerSummary),
    "causal_lm": (LanguageModelReport, LanguageModelSummary),
    "masked_lm": (LanguageModelReport, LanguageModelSummary),
}


class _ImportRecord(Result):
    source: str | None = None
    revision: str | None = None
    encoder_only: bool | None = None


class _FitRecord(Result):
    options: Fields = {}
    dataset: str | None = None
    dataset_sha256: str | None = None


@dataclass(frozen=True)
class Contents:
    folder: Path
    manifest: Manifest | None
    kind: str
    record: Fields
    """Only known fields of the right types, since one bad record would break every listing."""
    uploaded: Uploaded

    @classmethod
    def read(cls, folder: Path, manifest: Manifest | None) -> "Contents":
        given = manifest.record if manifest else {}
        kind = hub.kind_of(folder, encoder_only=bool(given.get("encoder_only")))
        if kind not in (*_REPORTS, "encoder", "regression") or (manifest and manifest.kind != kind):
            raise bad_archive("The archive's files are not those of the kind that it names")
        if kind == "regression":
            reply = load_reply(folder)
            record = _FitRecord.model_validate(given).model_dump(mode="json")
            record |= {"family": reply.family, "formula": reply.formula, "metrics": metrics(reply)}
        elif read_card(folder):
            record = _trained_record(folder, kind)
        else:
            record = _ImportRecord.model_validate(given).model_dump(exclude_none=True)
        if (folder / REPORT).exists() and "data" not in record:
            raise bad_archive(f"The archive has a {REPORT}, and no model that was trained into one")
        if (folder / SPLITS).exists():
            SplitRows.model_validate_json((folder / SPLITS).read_bytes())
        origin = manifest.model_dump(include={"model", "version", "created"}) if manifest else {}
        uploaded = Uploaded.model_validate(record | given | origin)
        record |= {FLAG: True} if given.get(FLAG) else {}
        json.dumps([record, uploaded.model_dump()], allow_nan=False, ensure_ascii=False).encode()
        return cls(folder, manifest, kind, record, uploaded)

    def write_report(self, changes: Fields) -> None:
        """A report's fields hide the record's, so it gets those that differ on this server."""
        if (file := self.folder / REPORT).exists():
            report = _REPORTS[self.kind][0].model_validate_json(file.read_bytes())
            file.write_text(json.dumps(report.model_dump(mode="json") | changes))


def _trained_record(folder: Path, kind: str) -> Fields:
    full, summary = _REPORTS[kind]
    report = full.model_validate_json((folder / REPORT).read_bytes())
    record = report.model_dump(mode="json", include=set(summary.model_fields))
    if kind == "classifier":  # later versions inherit these
        safeguards = ("abstain_precision", "off_topic_rate", "target")
        Options.model_validate({name: record["options"].get(name) for name in safeguards})
    return record


@contextmanager
def refusing() -> Iterator[None]:
    """Whatever reading or running the archive's files raises is the archive's fault."""
    try:
        yield
    except (HeadwaterError, MemoryError):
        raise
    except InputError as error:
        raise bad_archive(f"Its model cannot be served. {error.message.rstrip('.')}") from error
    except Exception as error:  # safetensors, tokenizers and transformers each have their own
        if "No space left" in str(error):
            raise
        cause = type(error).__name__
        if isinstance(error, FileNotFoundError) and error.filename:
            cause = f"it lacks {Path(error.filename).name}"
        elif isinstance(error, ValidationError):
            cause = f"its {error.title} is not valid"
        raise bad_archive(f"The archive does not hold a model that runs ({cause})") from error
