"""The vectors of a data set's texts, stored a part at a time so that they are computed once."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from headwater.storage.artifacts import Artifacts, DamagedError
from headwater.storage.database import Database
from headwater.storage.model_version import STORED
from headwater.storage.read_locks import read_scope
from headwater.storage.schema import datasets, pool_parts, versions

PART_ROWS = 2048
_FORMAT = 1  # part of a pool's id, as `PART_ROWS` is, so that a change of either starts afresh
_ARRAYS = ("rows", "keys", "vectors")


@dataclass(frozen=True)
class Pool:
    """Which texts, and which encoder."""

    dataset: str
    text_column: str
    text_pair_column: str | None
    source: str
    """The encoder's hub id, folder, or `stored:name@version`, with which the pool is deleted."""
    revision: str | None
    pooling: str
    max_tokens: int | None
    lowercase: bool
    sha256: str | None = None
    """Of the data set's table, whose rows an erasure may change."""

    @property
    def encoder(self) -> tuple[object, ...]:
        return self.source, self.revision, self.pooling, self.max_tokens, self.lowercase

    @property
    def id(self) -> str:
        return hashlib.sha256(json.dumps([_FORMAT, PART_ROWS, *astuple(self)]).encode()).hexdigest()


@dataclass(frozen=True)
class PoolPart:
    """Up to `PART_ROWS` of a pool's texts."""

    rows: NDArray[np.int64]
    """Counted from 1."""
    keys: NDArray[np.int64]
    """Each text's `copy_key`."""
    vectors: NDArray[np.float32]
    """(rows, width), as a head receives them."""

    @classmethod
    def joined(cls, parts: Sequence["PoolPart"]) -> "PoolPart":
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS))

    def take(self, positions: NDArray[np.intp]) -> "PoolPart":
        return PoolPart(self.rows[positions], self.keys[positions], self.vectors[positions])


class Pools:
    def __init__(self, database: Database, artifacts: Artifacts, scratch: Path) -> None:
        self._database = database
        self._artifacts = artifacts
        self._scratch = scratch

    def stored_parts(self, pool: Pool) -> set[int]:
        query = sa.select(pool_parts.c.part).filter_by(pool=pool.id)
        return {part for (part,) in self._database.rows(query)}

    def read(self, pool: Pool, part: int) -> PoolPart | None:
        """None if the part is not stored. A damaged one is deleted, to be computed again."""
        query = sa.select(pool_parts.c.artifact).filter_by(pool=pool.id, part=part)
        for (artifact,) in self._database.rows(query):
            try:
                with read_scope():
                    folder = self._artifacts.open(artifact)
                    # Mapped, so that a reader of the keys alone does not read the vectors.
                    return PoolPart(*(np.load(folder / f"{name}.npy", "c") for name in _ARRAYS))
            except DamagedError:
                self._database.change(pool_parts.delete().filter_by(artifact=artifact))
                self._artifacts.discard(artifact)
        return None

    def add(self, pool: Pool, part: int, content: PoolPart) -> None:
        """Does nothing if the part is stored already, or its data set or encoder has changed."""
        with TemporaryDirectory(dir=self._scratch) as folder:
            for name in _ARRAYS:
                np.save(Path(folder, f"{name}.npy"), getattr(content, name))
            artifact = self._artifacts.put(Path(folder))
        insert = pool_parts.insert().values(pool=pool.id, part=part, dataset=pool.dataset)
        conditions = [
            sa.exists().where(datasets.c.id == pool.dataset),
            ~sa.exists().where(pool_parts.c.pool == pool.id, pool_parts.c.part == part),
        ]
        if pool.sha256:
            conditions += [
                datasets.select().filter_by(id=pool.dataset, sha256=pool.sha256).exists()
            ]
        if pool.source.startswith(STORED):
            name, _, number = pool.source.removeprefix(STORED).partition("@")
            insert = insert.values(model=name, version=int(number))
            conditions += [versions.select().filter_by(name=name, version=int(number)).exists()]
        with self._database.write() as connection:
            if wanted := connection.scalar(sa.select(sa.and_(*conditions))):
                connection.execute(insert.values(artifact=artifact))
        if not wanted:
            self._artifacts.discard(artifact)
