import os
import time

from headwater.settings import MIB, Settings
from headwater.storage.exports import KEPT_SECONDS, ExportCache


def test_exports_go_with_their_version_with_age_and_past_the_limit(tmp_path):
    cache = ExportCache(Settings(data_dir=tmp_path, cache_mb=1))
    entries = {
        "new": (0, MIB // 2),
        "deleted": (0, 1),
        "too large": (100, MIB),
        "small": (200, 1),
        "old": (KEPT_SECONDS, 1),
    }
    for name, (age, size) in entries.items():
        cache.path(name, "onnx").write_bytes(bytes(size))
        os.utime(cache.path(name, "onnx"), (0, time.time() - age))
    cache.prune(lambda: set(entries) - {"deleted"})
    assert [name for name in entries if cache.path(name, "onnx").exists()] == ["new", "small"]
