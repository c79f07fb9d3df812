import re
from pathlib import Path

import pytest

from headwater.settings import Settings, usable_cores


@pytest.mark.parametrize(
    ("files", "threads"),
    [
        ({"cpu.max": "200000 100000\n"}, 2),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({}, 64),
    ],
)
def test_threads_follow_a_containers_quota(tmp_path, monkeypatch, files, threads):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(64)), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == threads


def test_lists_are_read_from_commas_and_keys_stay_hidden(monkeypatch):
    monkeypatch.setenv("HEADWATER_MODEL", "a=org/one, b=org/two@v1,c=/x, y,")
    monkeypatch.setenv("HEADWATER_API_KEY", "sesame")
    assert Settings().model == ["a=org/one", "b=org/two@v1", "c=/x, y"]
    assert "sesame" not in repr(Settings())


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    listed = set(re.findall(r"^\| `HEADWATER_(\w+)`", manual, re.MULTILINE))
    assert listed == {name.upper() for name in Settings.model_fields}


def test_the_variables_of_a_kubernetes_service_named_headwater_are_ignored(monkeypatch):
    monkeypatch.setenv("HEADWATER_PORT", "tcp://10.96.0.7:80")
    monkeypatch.setenv("HEADWATER_PORT_80_TCP", "tcp://10.96.0.7:80")
    monkeypatch.setenv("HEADWATER_SERVICE_HOST", "10.96.0.7")
    monkeypatch.setenv("HEADWATER_SERVICE_PORT", "80")
    assert (Settings().host, Settings().port) == ("127.0.0.1", 8000)
