"""Recognizes binary files by their first bytes, so that a refusal can say what a file is."""

import re
import zipfile

from headwater.errors import InvalidError
from headwater.schemas.datasets import Format

SIGNATURE_BYTES = 512

_UNPACK = "Unpack it, and upload the table inside"
_EXPORT = "Export its table as CSV or Parquet"
_SAVE = "Save it as xlsx or CSV"
_NO_TABLE = "Upload CSV, TSV, JSON, JSON Lines, Parquet, xlsx or plain text"

_SUPPORTED: dict[bytes, Format] = {b"PAR1\x15": "parquet", b"PK\x03\x04": "xlsx"}
_UNSUPPORTED = {
    rb"\x1f\x8b": f"compressed with gzip. {_UNPACK}",
    rb"\x28\xb5\x2f\xfd": f"compressed with zstd. {_UNPACK}",
    rb"BZh[1-9]1AY&SY": f"compressed with bzip2. {_UNPACK}",
    rb"\xfd7zXZ\x00": f"compressed with xz. {_UNPACK}",
    rb"7z\xbc\xaf\x27\x1c": f"a 7z archive. {_UNPACK}",
    rb"Rar!\x1a\x07": f"a RAR archive. {_UNPACK}",
    rb".{257}ustar(\x00|  \x00)": f"a tar archive. {_UNPACK}",
    rb"\xd0\xcf\x11\xe0": "an xls or password-protected workbook. Save it as plain xlsx or CSV",
    rb"SQLite format 3\x00": f"an SQLite database. {_EXPORT}",
    rb"ARROW1\x00|FEA1\x00": f"an Arrow (Feather) file. {_EXPORT}",
    rb"Obj\x01": f"an Avro file. {_EXPORT}",
    rb"\x89HDF": f"an HDF5 file. {_EXPORT}",
    rb"\x93NUMPY": f"a NumPy array. {_EXPORT}",
    rb"\x80[\x02-\x05][\x95c(\]}]": f"a Python pickle. {_EXPORT}",
    rb"RD[XA][23]\n|X\n\x00\x00\x00": f"an R data file. {_EXPORT}",
    rb"\$FL[23]@\(#\)": f"an SPSS file. {_EXPORT}",
    rb"<stata_dta>|[\x6e-\x73][\x01\x02]\x01\x00": f"a Stata file. {_EXPORT}",
    rb"\x00{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": f"a SAS file. {_EXPORT}",
    rb"MATLAB \d\.\d MAT-file": f"a MATLAB file. {_EXPORT}",
    rb"%PDF-": f"a PDF. {_NO_TABLE}",
    rb"\x89PNG": f"a PNG image. {_NO_TABLE}",
    rb"\xff\xd8\xff": f"a JPEG image. {_NO_TABLE}",
    rb"GIF8[79]a": f"a GIF image. {_NO_TABLE}",
    rb"II\*\x00|MM\x00\*": f"a TIFF image. {_NO_TABLE}",
    rb"BM.{4}\x00{4}": f"a BMP image. {_NO_TABLE}",
    rb"RIFF.{4}WEBP": f"a WebP image. {_NO_TABLE}",
    rb"RIFF.{4}(WAVE|AVI )|\x00\x00\x00.ftyp|ID3[\x02-\x04]|OggS\x00": (
        f"a sound, video or photo. {_NO_TABLE}"
    ),
}
# A zip file's kind, by the name of a file inside it or the contents of its `mimetype` file.
_ZIPPED = {
    "application/vnd.oasis.opendocument.spreadsheet": f"an OpenDocument sheet (.ods). {_SAVE}",
    "application/vnd.oasis.opendocument.text": f"an OpenDocument text (.odt). {_NO_TABLE}",
    "application/epub+zip": f"an EPUB book. {_NO_TABLE}",
    "word/document.xml": f"a Word document (.docx). {_NO_TABLE}",
    "ppt/presentation.xml": f"a PowerPoint presentation (.pptx). {_NO_TABLE}",
    "xl/workbook.bin": f"a binary workbook (.xlsb). {_SAVE}",
    "Index/Document.iwa": f"an Apple Numbers or Pages document. {_SAVE}",
}


def binary_format(start: bytes) -> Format | None:
    """Parquet, xlsx for any zip file, or None for what may be text. Refuses other known formats."""
    for signature, description in _UNSUPPORTED.items():
        if re.match(signature, start, re.DOTALL):
            raise _unsupported(description)
    return next((f for signature, f in _SUPPORTED.items() if start.startswith(signature)), None)


def require_workbook(archive: zipfile.ZipFile) -> None:
    names = set(archive.namelist())
    if "xl/workbook.xml" in names:
        return
    if "mimetype" in names:
        with archive.open("mimetype") as file:
            names.add(file.read(100).decode("latin-1").strip())
    other = f"a zip archive, but not an xlsx workbook. {_UNPACK}"
    raise _unsupported(next((text for name, text in _ZIPPED.items() if name in names), other))


def _unsupported(description: str) -> InvalidError:
    return InvalidError(f"The file is {description}.", code="unsupported_format")
