"""A job's finished batches: kept on disk, and checkpointed a few at a time."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import orjson
import polars as pl

from headwater_models.notices import Notice
from headwater_models.supervision import Supervisor

NOTICES = "notices.json"
_BATCHES_AT_ONCE = 32
_CHECKPOINT = "batches-1-{}"  # 1 is the format version: change it if batching changes


class Results:
    """The results of consecutive batches, from the one numbered `start`.

    Each checkpoint holds the batches since the last one, and is named after the first of them. So
    each save takes constant time, and a retry loads the checkpoints one after another.
    """

    def __init__(self, folder: Path, supervisor: Supervisor, start: int, stop: int) -> None:
        self._folder = folder
        self._supervisor = supervisor
        self._start = start
        self._files: list[Path] = []
        self.notices: dict[str, Notice] = {}
        self.precisions: set[str] = set()
        while self.next < stop and (saved := supervisor.load(_CHECKPOINT.format(self.next))):
            self._files += sorted(saved.glob("*.parquet"))
            notices = (Notice(**fields) for fields in orjson.loads((saved / NOTICES).read_bytes()))
            self.notices = {notice.code: notice for notice in notices}
            self.precisions |= {file.stem for file in saved.glob("*.precision")}
        self._saved = len(self._files)

    @property
    def next(self) -> int:
        """The number of the first batch that has no result."""
        return self._start + len(self._files)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        """In order, and several at a time: Polars has a high fixed cost for each wide frame."""
        for start in range(0, len(self._files), _BATCHES_AT_ONCE):
            files = self._files[start : start + _BATCHES_AT_ONCE]
            yield pl.concat(pl.read_parquet(file, glob=False) for file in files).rechunk()

    def add(self, frame: pl.DataFrame, notices: list[Notice], precision: str) -> None:
        file = self._folder / f"{self.next:09}.parquet"
        frame.write_parquet(file, compression="lz4")
        self._files.append(file)
        self.notices |= {notice.code: notice for notice in notices}
        self.precisions.add(precision)

    def checkpoint(self) -> None:
        def write(folder: Path) -> None:
            for file in self._files[self._saved :]:
                shutil.copy(file, folder)
            (folder / NOTICES).write_bytes(orjson.dumps(list(self.notices.values())))
            for precision in self.precisions:
                (folder / f"{precision}.precision").touch()

        if len(self._files) > self._saved:
            self._supervisor.save(_CHECKPOINT.format(self._start + self._saved), write)
            self._saved = len(self._files)
