"""A bulk job that is interrupted, or runs twice."""

import tempfile
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

from headwater.bulk import job
from headwater.jobs.context import WorkerStopping
from headwater.kinds import KINDS
from headwater.settings import Settings
from headwater.storage.store import Storage
from headwater.tables.sources import open_dataset, store_frame


class Attempt:
    """Checkpoints after every batch, and stops after so many."""

    id = "job_one"

    def __init__(self, settings, storage, dataset, folder, stop_after=None):
        self.settings, self.storage = settings, storage
        self.spec = {"operation": "embed", "request": {"dataset": dataset, "model": "encoder"}}
        self.scratch = Path(tempfile.mkdtemp(dir=folder))
        self.saved = 0
        self._folder, self._stop_after = folder, stop_after

    def report(self, fraction):
        assert 0 <= fraction <= 1

    def kinds(self):
        return KINDS

    def seal(self):
        pass

    def checkpoint_due(self):
        return True

    def save(self, name, write):
        (self._folder / name).mkdir()
        write(self._folder / name)
        self.saved += 1
        if self.saved == self._stop_after:
            raise WorkerStopping

    def load(self, name):
        return self._folder / name if (self._folder / name).exists() else None


def test_a_second_attempt_goes_on_from_the_first_and_a_third_publishes_nothing_new(tiny, tmp_path):
    flags = [f"encoder={tiny['tiny-encoder']}"]
    settings = Settings(data_dir=tmp_path / "data", model=flags, precision="fp32")
    with closing(Storage(settings)) as storage:
        texts = pl.DataFrame({"text": ["cat", "a dog", "the book"] * 700})  # five batches
        given = settings, storage, store_frame(storage.datasets, texts).id, tmp_path
        with pytest.raises(WorkerStopping):
            job.run(Attempt(*given, stop_after=3))
        assert len(storage.datasets.list()) == 1

        second = Attempt(*given)
        result = job.run(second)
        assert len(list(second.scratch.glob("*.parquet"))) == 2
        assert job.run(Attempt(*given)) == result
        assert len(storage.datasets.list()) == 2
        found = open_dataset(storage.datasets, result["dataset"]).numbers("embedding_0").to_list()
        assert found == pytest.approx(found[:3] * 700, abs=1e-5)
        assert len(set(found[:3])) == 3
