"""The image's steps and the services' commands, run natively: no container engine is needed."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.calls import ok
from tests.support.journey import ROOT, classify, fit, predict, train
from tests.support.server import Process, environment, until
from tests.support.services import Postgres, Seaweed, free_ports, program

pytestmark = pytest.mark.services
SECRETS = {"HEADWATER_API_KEY": "key", "POSTGRES_PASSWORD": "pass", "S3_SECRET_KEY": "secret"}


def compose_config(**variables):
    command = [program("docker-compose"), "--env-file=/dev/null", "config", "--format=json"]
    return subprocess.run(command, cwd=ROOT, env=environment(**variables), capture_output=True)


def stages():
    """Each stage's instructions, as (keyword, arguments)."""
    text = re.sub(r"(?m)^#.*\n", "", (ROOT / "Dockerfile").read_text())
    return [re.findall(r"(?m)^(\w+) (.*)$", stage) for stage in text.split("\n\n")]


@pytest.mark.parametrize("secret", SECRETS)
def test_no_secret_has_a_default(secret):
    refused = compose_config(**{name: "x" for name in SECRETS if name != secret})
    assert refused.returncode != 0
    assert secret.encode() in refused.stderr


def test_images_are_pinned_and_headwater_is_not_root():
    services = json.loads(compose_config(**SECRETS).stdout)["services"].values()
    images = [s["image"] for s in services if "image" in s] + [dict(s)["FROM"] for s in stages()]
    assert len(images) == 4
    assert all(re.search(r":\d+\.\d+", image) for image in images)
    assert int(dict(stages()[-1])["USER"]) > 0


def build(root):
    """The build stage, with its absolute paths under `root` and torch from the usual index."""
    (source := root / "src").mkdir()
    path = f"{Path(sys.executable).parent}:{environment()['PATH']}"
    env = environment(PATH=path, TORCH_INDEX="", PIP_NO_COMPILE=0)  # 0 is how pip spells "do not"
    for keyword, arguments in stages()[0]:
        if keyword == "COPY":
            *names, target = arguments.split()
            for name in names:
                copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
                copy(ROOT / name, source / target)
        elif keyword == "RUN":
            command = arguments.replace("/opt/", f"{root}/opt/")
            subprocess.run(command, shell=True, cwd=source, env=env, check=True)
    shutil.rmtree(source)


def test_the_built_image_does_the_job_with_the_composed_services(tmp_path, tiny):
    services = json.loads(compose_config(**SECRETS).stdout)["services"]
    build(tmp_path)
    image = dict(stages()[-1])
    database, files = services["postgres"]["environment"], services["seaweedfs"]
    (tmp_path / "files").mkdir()
    with (
        Postgres(database["POSTGRES_USER"], database["POSTGRES_PASSWORD"]) as postgres,
        Seaweed(tmp_path / "files", files["command"], files["environment"]) as seaweed,
    ):
        postgres.new_database(database["POSTGRES_DB"])
        check = files["healthcheck"]["test"][-1].replace("http://127.0.0.1:8333", seaweed.endpoint)
        assert httpx.get(check).is_success
        [port] = free_ports(1)

        def variables(service):
            env = dict(a.split("=", 1) for keyword, a in stages()[-1] if keyword == "ENV")
            text = json.dumps(env | services[service]["environment"])
            for inside, here in {
                "postgres:5432": f"127.0.0.1:{postgres.port}",
                "http://seaweedfs:8333": seaweed.endpoint,
                "/opt/": f"{tmp_path}/opt/",
                "/data/": f"{tmp_path}/data/",
                "$PATH": "/usr/bin:/bin",
                "0.0.0.0": "127.0.0.1",
                '"8000"': f'"{port}"',
            }.items():
                text = text.replace(inside, here)
            return json.loads(text) | {"HEADWATER_MODEL": f"tiny-encoder={tiny['tiny-encoder']}"}

        def start(service):
            command = [*json.loads(image["ENTRYPOINT"]), *services[service]["command"]]
            return Process(command, variables(service), cwd=tmp_path)

        def healthy():
            command, env = (
                image["HEALTHCHECK"].partition(" CMD ")[2],
                environment(**variables("api")),
            )
            return subprocess.run(command, shell=True, env=env, capture_output=True).returncode == 0

        assert not healthy()
        key = {"Authorization": f"Bearer {SECRETS['HEADWATER_API_KEY']}"}
        with (
            start("api") as api,
            start("worker") as worker,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=key, timeout=300) as client,
        ):
            api.wait_for("Headwater is at")
            until(healthy, pause=1)
            assert train(client, "reviews", method="auto", epochs=1)["model"] == "reviews"
            assert classify(client, "reviews")["results"][0]["label"] in ("positive", "negative")
            exported = client.get("/v1/models/reviews/download?format=onnx")
            assert exported.headers["content-type"] == "application/zip", exported.text
            fit(client, "houses")
            assert predict(client, "houses")["results"][0]["value"] > 0
            assert ok(client.get("/readyz"))["status"] == "ready"
            assert (api.stop(), worker.stop()) == (0, 0)
