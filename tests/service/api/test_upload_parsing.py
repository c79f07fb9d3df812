import asyncio
import threading
from contextlib import closing

import pytest

from headwater.api import upload_parsing
from headwater.api.upload_parsing import Upload
from headwater.schemas.datasets import ReadOptions
from headwater.settings import Settings
from headwater.storage.store import Storage
from headwater.tables.reader import read_table
from headwater.tables.sources import store_table
from tests.support.server import until


@pytest.fixture
def storage(tmp_path):
    with closing(Storage(Settings(data_dir=tmp_path / "data"))) as storage:
        yield storage


@pytest.fixture
def start(storage, tmp_path):
    """Starts a task that stores a small table under a name."""
    (path := tmp_path / "upload").write_text("x,y\n1,2\n")
    return lambda name: asyncio.create_task(
        Upload(path, ReadOptions(name=name), Settings(), storage).store()
    )


def names(storage):
    return sorted(dataset.name for dataset in storage.datasets.list())


def test_a_small_upload_passes_slow_ones_which_stop_when_cancelled(storage, start, monkeypatch):
    finish, parsing = threading.Event(), set()

    def slow_read(path, options, settings, folder, check_cancelled):
        parsing.add(folder)
        try:
            while options.name != "small" and not finish.wait(0.01):
                check_cancelled()
        finally:
            parsing.remove(folder)
        return read_table(path, options, settings, folder)

    monkeypatch.setattr(upload_parsing, "read_table", slow_read)
    monkeypatch.setattr(upload_parsing, "QUICK_SECONDS", 0.1)

    async def scenario():
        abandoned = [start("abandoned") for _ in range(12)]
        patient = start("patient")
        await asyncio.wait_for(start("small"), 60)
        await asyncio.sleep(0.3)
        for task in abandoned:
            task.cancel()
        await asyncio.to_thread(until, lambda: len(parsing) == 1)
        finish.set()
        await patient

    try:
        asyncio.run(scenario())
    finally:
        finish.set()
    assert names(storage) == ["patient", "small"]
    assert list(storage.scratch.iterdir()) == []


def test_a_table_that_is_stored_as_its_client_leaves_is_deleted(storage, start, monkeypatch):
    stored, cancelled = threading.Event(), threading.Event()

    def slow_store(*args, **kwargs):
        dataset = store_table(*args, **kwargs)
        stored.set()
        cancelled.wait(60)
        return dataset

    monkeypatch.setattr(upload_parsing, "store_table", slow_store)

    async def scenario():
        task = start("abandoned")
        await asyncio.to_thread(stored.wait, 60)
        assert names(storage) == ["abandoned"]
        task.cancel()
        await asyncio.wait([task])
        cancelled.set()

    asyncio.run(scenario())
    until(lambda: names(storage) == [])
