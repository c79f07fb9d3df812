"""Loads a stored regression from its folder, and caches those in use."""

from collections import OrderedDict
from dataclasses import replace
from pathlib import Path

from starlette.concurrency import run_in_threadpool

from headwater.schemas.regressions import RegressionReply
from headwater.settings import MIB
from headwater.storage.catalog import Catalog
from headwater.storage.model_version import ModelVersion
from headwater.tables.legacy import notations_in
from headwater.versions.reports import FIT
from headwater_models.regression.model import Model, load

CACHE_BYTES = 128 * MIB


def load_reply(folder: Path) -> RegressionReply:
    return RegressionReply.model_validate_json((folder / FIT).read_bytes())


def load_model(folder: Path) -> Model:
    model = load(folder)
    if model.notations is None:  # 0.1.x recorded units only in the notices
        return replace(model, notations=notations_in(load_reply(folder).notices))
    return model


class RegressionCache:
    """An LRU cache, bounded in bytes, for the event loop only. A hit never waits for storage."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._models: OrderedDict[str | None, Model] = OrderedDict()
        self._bytes = 0

    async def get(self, version: ModelVersion) -> Model:
        if version.artifact in self._models:
            self._models.move_to_end(version.artifact)
            return self._models[version.artifact]
        model = await run_in_threadpool(lambda: load_model(self._catalog.folder(version)))
        if self._models.setdefault(version.artifact, model) is model:
            self._bytes += model.bytes
        while self._bytes > CACHE_BYTES and len(self._models) > 1:
            self._bytes -= self._models.popitem(last=False)[1].bytes
        return model
