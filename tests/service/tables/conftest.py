import pytest

from headwater.schemas.datasets import ReadOptions
from headwater.settings import Settings
from headwater.tables.reader import read_table


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Reads bytes or a string as an upload would."""

    def read(content, settings=None, **options):
        folder = tmp_path_factory.mktemp("table")
        (folder / "upload").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(folder / "upload", ReadOptions(**options), settings or Settings(), folder)

    return read
