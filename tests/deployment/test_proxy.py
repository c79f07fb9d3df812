"""Behind nginx under a path prefix, offline after `headwater pull`."""

import getpass
import grp
import os
import re
import subprocess
from urllib.parse import urljoin

import httpx
import pytest

from tests.support.calls import ok, refusal
from tests.support.journey import ROOT, fit, predict
from tests.support.server import HEADWATER, Process, environment, until
from tests.support.services import free_ports, program

pytestmark = [pytest.mark.services, pytest.mark.pretrained]


def listening(url):
    try:
        return httpx.get(url).is_success
    except httpx.TransportError:
        return False


def test_the_manuals_proxy_serves_an_offline_server_under_a_prefix(start_server, tmp_path):
    nginx = program("nginx")
    cache = {"HF_HUB_CACHE": tmp_path / "hub"}
    subprocess.run([*HEADWATER, "pull", "minilm"], env=environment(**cache), check=True)
    flags = ["--root-path=/headwater", "--allowed-hosts=ml.example", "--offline", "--no-worker"]
    server = start_server(*flags, env=cache)

    [port] = free_ports(1)
    location = re.search(r"```nginx\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S)[1]
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (tmp_path / "nginx.conf").write_text(
        f"user {getpass.getuser()} {grp.getgrgid(os.getgid()).gr_name};"
        f"daemon off; master_process off; pid {tmp_path}/pid; events {{}} http {{ access_log off;"
        + "".join(f"{kind}_temp_path {tmp_path}/{kind};" for kind in kinds)
        + f"server {{ listen 127.0.0.1:{port}; {location.replace(':8000', f':{server.port}')} }} }}"
    )
    url = f"http://127.0.0.1:{port}/headwater/"
    headers = {"host": "ml.example", "origin": "https://ml.example"}
    with (
        Process([nginx, "-e", "stderr", "-c", tmp_path / "nginx.conf"]),
        httpx.Client(base_url=url, headers=headers, timeout=120) as client,
    ):
        until(lambda: listening(f"{url}healthz"))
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
