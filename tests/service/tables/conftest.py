import polars as pl
import pytest

from headwater.schemas.datasets import ReadOptions
from headwater.settings import Settings
from headwater.tables import binary_formats, reader
from headwater.tables.reader import read_table


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Reads bytes or a string as an upload would."""

    def read(content, settings=None, **options):
        folder = tmp_path_factory.mktemp("table")
        (folder / "upload").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(folder / "upload", ReadOptions(**options), settings or Settings(), folder)

    return read


@pytest.fixture
def in_process(monkeypatch):
    """Saves the second that the decoder's own process takes to start."""

    def read_binary(file, _check_cancelled):
        sheet, parts = binary_formats.unpack(file)
        sheet.batches = map(pl.read_parquet, parts)
        return sheet

    monkeypatch.setattr(reader, "read_binary", read_binary)
