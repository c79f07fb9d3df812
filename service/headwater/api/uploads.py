"""Streams an uploaded file to disk, from the request body or from a multipart field."""

import asyncio
from pathlib import Path
from typing import BinaryIO

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.requests import Request

from headwater.api.receiving import stream_body
from headwater.errors import InvalidError
from headwater.settings import Settings
from headwater.storage.idempotency import Idempotency, current_idempotency
from headwater.storage.manifest import file_hash

FILE_BODY = {
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {
                "schema": {
                    "type": "object",
                    "properties": {"file": {"type": "string", "format": "binary"}},
                    "required": ["file"],
                }
            },
            "text/csv": {"schema": {"type": "string"}, "example": "x,y\n1,2.1\n2,3.9\n3,6.2\n"},
            "application/octet-stream": {"schema": {"type": "string", "format": "binary"}},
        },
    }
}


async def receive_file(request: Request, path: Path, settings: Settings) -> str | None:
    """Returns the file's name, if the client gave one. The name is never used as a path."""
    media_type, parameters = parse_options_header(request.headers.get("content-type"))
    boundary = parameters.get(b"boundary") if media_type.lower() == b"multipart/form-data" else None
    with path.open("wb") as file:
        try:
            form = _Form(boundary, file) if boundary else None
            async for chunk in stream_body(request, settings, "max_upload_bytes"):
                await asyncio.to_thread(form.parser.write if form else file.write, chunk)
        except FormParserError as error:
            raise _multipart_error(f"cannot be parsed ({str(error)[:100]})") from None
    if form and not (form.has_file and form.ended):
        raise _multipart_error("was cut short" if form.has_file else "has no file")
    if idempotency := current_idempotency.get():  # a retry has the same options and file
        sent = [idempotency.sent, request.url.query, await asyncio.to_thread(file_hash, path)]
        current_idempotency.set(Idempotency(idempotency.header, sent))
    return form.file_name if form else None


def _multipart_error(problem: str) -> InvalidError:
    return InvalidError(
        f"The multipart body {problem}. Send one field, `file`, and put options in the query "
        "string: `curl -F file=@table.csv '.../v1/datasets?encoding=latin-1'`.",
        code="invalid_multipart",
        param="file",
    )


class _Form:
    """Parses the multipart field `file`.

    Callbacks are needed because `Request.form()` and python-multipart's `FormParser` both keep a
    part that has no file name in memory, and an upload may be gigabytes.
    """

    def __init__(self, boundary: bytes, file: BinaryIO) -> None:
        self.file_name: str | None = None
        self.has_file = self.ended = False
        self._file = file
        self._header = bytearray()
        self._disposition = b""
        self.parser = MultipartParser(
            boundary,
            {
                "on_header_field": self._on_header_text,
                "on_header_value": self._on_header_text,
                "on_header_end": self._on_header_end,
                "on_headers_finished": self._on_headers_finished,
                "on_part_data": self._on_part_data,
                "on_end": self._on_end,
            },
        )

    def _on_header_text(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_end(self) -> None:
        if self._header.lower().startswith(name := b"content-disposition"):
            self._disposition = bytes(self._header[len(name) :])
        self._header.clear()

    def _on_headers_finished(self) -> None:
        _, parameters = parse_options_header(self._disposition)
        field = parameters.get(b"name", b"").decode(errors="replace")
        if self.has_file or field != "file":
            raise _multipart_error(f"has an unexpected field, {field[:40]!r}")
        self.has_file = True
        name = parameters.get(b"filename", b"").decode(errors="replace")
        self.file_name = "".join(filter(str.isprintable, name))[-255:] or None

    def _on_part_data(self, data: bytes, start: int, end: int) -> None:
        self._file.write(data[start:end])

    def _on_end(self) -> None:
        self.ended = True
