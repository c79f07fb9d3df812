from contextlib import closing

import pytest

from headwater.settings import Settings
from headwater.storage.store import Storage
from headwater_models.card import write_card


@pytest.fixture
def settings(tmp_path, database):
    return Settings(data_dir=tmp_path / "data", database_url=database.get("HEADWATER_DATABASE_URL"))


@pytest.fixture
def storage(settings):
    with closing(Storage(settings)) as storage:
        yield storage


@pytest.fixture
def publish(storage, tmp_path):
    (folder := tmp_path / "model").mkdir()
    (folder / "weights").write_bytes(b"weights")

    def publish(name="m", kind="regression", promote=True, **card):
        if card:
            write_card(folder, kind, **card)
        return storage.registry.publish(name, kind, folder, {}, promote=promote)

    return publish
