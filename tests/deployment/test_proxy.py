"""Behind nginx: under a path prefix, offline after `headwater pull`, and without a key."""

import getpass
import grp
import os
import re
import subprocess
from contextlib import contextmanager
from urllib.parse import urljoin

import httpx
import pytest

from tests.support.calls import ok, refusal, upload
from tests.support.journey import HOUSES, ROOT, fit, predict
from tests.support.server import HEADWATER, Process, environment, until
from tests.support.services import free_ports, program

pytestmark = pytest.mark.services
MANUAL = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S)[1]


def listening(url):
    try:
        return httpx.get(url).is_success
    except httpx.TransportError:
        return False


@contextmanager
def proxy(nginx, location, server, folder):
    """Run nginx with a `location /headwater/` block, and yield its URL."""
    [port] = free_ports(1)
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(
        f"user {getpass.getuser()} {grp.getgrgid(os.getgid()).gr_name};"
        f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off;"
        + "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
        + f"server {{ listen 127.0.0.1:{port}; {location.replace(':8000', f':{server.port}')} }} }}"
    )
    url = f"http://127.0.0.1:{port}/headwater/"
    with Process([nginx, "-e", "stderr", "-c", folder / "nginx.conf"]):
        until(lambda: listening(f"{url}healthz"))
        yield url


@pytest.mark.parametrize(
    "directives",
    [
        None,
        "proxy_http_version 1.0; proxy_set_header Connection close;",  # older versions' default
        "proxy_http_version 1.1; proxy_set_header X-Forwarded-For $remote_addr;",
        "proxy_http_version 1.1; proxy_set_header X-Real-IP $remote_addr;",
    ],
)
def test_a_keyless_server_does_not_answer_through_a_proxy(server, client, directives, tmp_path):
    path = f"v1/datasets/{upload(client, HOUSES)}"
    location = f"location /headwater/ {{ proxy_pass http://127.0.0.1:8000/; {directives} }}"
    with proxy(program("nginx"), location if directives else MANUAL, server, tmp_path) as url:
        for reply in (httpx.get(f"{url}{path}/download"), httpx.delete(url + path)):
            assert refusal(reply, 403)["code"] == "proxy_needs_key"
    assert client.delete(path).status_code == 204


@pytest.mark.pretrained
def test_the_manuals_proxy_serves_an_offline_server_under_a_prefix(start_server, tmp_path):
    nginx = program("nginx")
    cache = {"HF_HUB_CACHE": tmp_path / "hub"}
    subprocess.run([*HEADWATER, "pull", "minilm"], env=environment(**cache), check=True)
    flags = ["--root-path=/headwater", "--allowed-hosts=ml.example", "--offline", "--no-worker"]
    server = start_server(*flags, env=cache | {"HEADWATER_API_KEY": "sesame"})
    headers = {
        "host": "ml.example",
        "origin": "https://ml.example",
        "authorization": "Bearer sesame",
    }
    with (
        proxy(nginx, MANUAL, server, tmp_path) as url,
        httpx.Client(base_url=url, headers=headers, timeout=120) as client,
    ):
        fit(client, "houses")
        assert predict(client, "houses")["results"][0]["value"] > 0
        assert (
            len(ok(client.post("v1/embeddings", json={"input": "a"}))["data"][0]["embedding"])
            == 384
        )
        assert (
            "offline" in refusal(client.post("v1/next-token", json={"prompt": "a"}), 424)["message"]
        )
        assert client.get("v1/models", headers={"host": "other.example"}).status_code == 403
        assert ok(client.get("openapi.json"))["servers"] == [{"url": "/headwater"}]
        for page in (url, f"{url}docs"):
            links = re.findall(r'(?:src|href)="(?!#|data:)([^"]+)"', client.get(page).text)
            assert {client.get(urljoin(page, link)).status_code for link in links} == {200}
