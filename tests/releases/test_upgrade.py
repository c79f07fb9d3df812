"""What each release stored, jobs in mid-run included, opens whole and gives the same answers."""

import csv
import json
import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.support.calls import files_holding, finish, ok
from tests.support.journey import REVIEWS
from tests.support.server import HEADWATER, environment, until

pytestmark = pytest.mark.slow
RELEASES = sorted(Path(__file__).parent.glob("*.tar.xz"))


def assert_holds(now, then, place):
    """A later release may add fields, and another CPU may round otherwise."""
    if isinstance(then, dict):
        for key in then.keys() - {"headwater_version"}:
            assert_holds(now[key], then[key], f"{place}.{key}")
    elif isinstance(then, list):
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{place}[{index}]")
    else:
        assert now == (pytest.approx(then, rel=1e-4) if isinstance(then, float) else then), place


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_releases_data_and_queued_jobs_survive_the_upgrade(
    release, database, start_server, tmp_path
):
    with tarfile.open(release) as archive:
        archive.extractall(tmp_path, filter="data")
    data = tmp_path / "data"  # SQLite opens in place; PostgreSQL is filled from the backup
    if database:
        data = tmp_path / "restored"
        restore = [*HEADWATER, "restore", tmp_path / "backup.tar", "--data-dir", data]
        subprocess.run(restore, env=environment(**database), check=True)
    env = database | {"HEADWATER_API_KEY": "admin"}
    with start_server("--precision=fp32", data_dir=data, env=env).client() as client:
        answers = json.loads((tmp_path / "answers.json").read_bytes())
        for method, path, body, answer in answers:
            pinned = body and body | {"model": f"{body['model']}@1"}
            assert_holds(ok(client.request(method, path, json=pinned)), answer, path)
        jobs = [finish(client, job) for job in ok(client.get("/v1/jobs"))["data"]]
        assert {job["status"] for job in jobs} == {"succeeded"}
        assert [job["attempts"] for job in jobs if job["name"] == "resumed"] == [2]

        def effects(kind, **options):
            body = {"model": "houses@1", "kind": kind, "variable": "district"} | options
            return client.post("/v1/regressions/effects", json=body)

        means, contrasts = ok(effects("means")), ok(effects("contrasts"))
        assert ok(effects("slopes"))["results"][0]["std_error"] > 0

        texts = [row["text"].encode() for row in csv.DictReader(REVIEWS.read_text().splitlines())]
        assert files_holding(data, texts)
        for dataset in ok(client.get("/v1/datasets"))["data"]:
            assert client.delete(f"/v1/datasets/{dataset['id']}").status_code == 204
        until(lambda: not files_holding(data, texts), 10)
        if release.name.startswith("0.1."):  # its fits kept no means of their columns
            assert "mean of area, age" in ok(effects("means"), 409)["error"]["message"]
        else:
            assert ok(effects("means"))["results"] == means["results"]
        assert ok(effects("means", at=means["held"]))["results"] == means["results"]
        assert ok(effects("contrasts")) == contrasts
        for method, path, body, answer in answers:
            if path == "/v1/classify":
                pinned = body | {"model": f"{body['model']}@1"}
                assert_holds(ok(client.request(method, path, json=pinned)), answer, path)
