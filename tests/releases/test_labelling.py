"""A classifier that an earlier release stored can be given suggestions and labels."""

import asyncio
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from headwater.engine.runtime import Runtime
from headwater.kinds import KINDS
from headwater.labelling.changes import add_labels
from headwater.labelling.suggestions import suggest
from headwater.schemas.labelling import LabelRequest, SuggestionRequest
from headwater.settings import Settings
from headwater.storage.store import Storage


async def suggestions(settings, storage, name, **options):
    runtime = Runtime(settings, storage, KINDS)
    try:
        return await suggest(runtime, name, SuggestionRequest(**options))
    finally:
        await runtime.close()


@pytest.mark.slow
def test_the_migrated_database_takes_labels_for_the_classifiers_of_0_1_1(tmp_path):
    with tarfile.open(Path(__file__).with_name("0.1.1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    settings = Settings(data_dir=tmp_path / "data", precision="fp32")
    with closing(Storage(settings)) as storage:
        stored = [version for version in storage.catalog.live() if version.artifact]
        names = [version.name for version in stored if version.kind == "classifier"]
        assert names
        for name in names:
            assert not asyncio.run(suggestions(settings, storage, name)).results
            doubted = asyncio.run(suggestions(settings, storage, name, mislabeled=True)).results
            assert all(one.given != [one.label] for one in doubted)
            items = [
                {"text": "A new text.", "label": storage.catalog.resolve(name).record["labels"][0]}
            ]
            assert add_labels(storage, settings, name, LabelRequest(items=items), None).total == 1
