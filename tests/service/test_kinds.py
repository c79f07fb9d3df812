"""The table of kinds is all that the engine, downloads and promotion know about a kind."""

import asyncio
import io
import zipfile
from contextlib import closing

import pytest

from headwater.engine.kind import Decision, Kind
from headwater.engine.loaded import LoadedModel
from headwater.engine.runtime import Runtime
from headwater.errors import InvalidError
from headwater.kinds import KINDS
from headwater.settings import Settings
from headwater.storage.store import Storage
from headwater.versions.archive_format import MANIFEST
from headwater.versions.downloads import archive_of
from headwater.versions.promotion import decide


async def load(loader, folder, precision):
    return LoadedModel(folder, 1, custom=await loader.run((folder / "word").read_text))


def compare(word, catalog, live_folder):
    return Decision(len(word) > len((live_folder / "word").read_text()), "By length.")


WORD = Kind(
    "word",
    "a word",
    {"spell"},
    load,
    export=lambda catalog, folder: {"note": b"exported"},
    compare=compare,
)


def test_a_new_kind_is_served_exported_and_promoted_by_its_entry_alone(tmp_path):
    kinds, settings = KINDS | {"word": WORD}, Settings(data_dir=tmp_path / "data", device="cpu")
    (folder := tmp_path / "model").mkdir()
    (folder / "word").write_text("river")

    async def serve(runtime):
        assert (await runtime.model("mine", "spell")).loaded.custom == "river"
        with pytest.raises(InvalidError, match="is a word, and this route needs a classifier"):
            await runtime.model("mine", "classify")
        with pytest.raises(InvalidError, match="is an encoder, and this route needs a word"):
            await runtime.model("minilm", "spell")
        await runtime.close()

    with closing(Storage(settings)) as storage:
        storage.registry.publish("mine", "word", folder, {}, promote=True)
        asyncio.run(serve(Runtime(settings, storage, kinds)))

        download = b"".join(archive_of(storage.catalog, kinds, "mine").chunks())
        assert zipfile.ZipFile(io.BytesIO(download)).namelist() == [MANIFEST, "note", "word"]

        cases = [("stream", "if_better"), ("sea", "if_better"), ("sea", "always")]
        decisions = [decide(WORD, word, storage.catalog, "mine", policy) for word, policy in cases]
        assert [decision["promoted"] for decision in decisions] == [True, False, True]


def test_auto_precision_lowers_only_classifiers_and_encoders():
    assert [name for name, kind in KINDS.items() if kind.low_precision] == ["classifier", "encoder"]
