import re
from pathlib import Path

import pytest

from headwater.api.routes.console import FOLDER
from tests.support.calls import refusal

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("page", ["/", "/docs"])
def test_a_page_links_only_to_relative_addresses_that_exist(client, page):
    response = client.get(page)
    assert response.headers["content-type"] == "text/html; charset=utf-8"
    policy = response.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    addresses = re.findall(r'(?:href|src)="([^#"]+)"', response.text)
    assert addresses
    for address in addresses:
        assert not re.match(r"/|\w+:", address)
        assert client.get(f"/{address}").status_code == 200


@pytest.mark.parametrize("name", ["missing.js", "views", "%2E%2E/settings.py", "swagger/main.py"])
def test_only_listed_files_are_served(client, name):
    assert refusal(client.get(f"/console/{name}"), 404)["code"] == "route_not_found"


def test_an_unchanged_file_is_not_sent_again(client):
    tag = client.get("/console/main.js").headers["etag"]
    assert client.get("/console/main.js", headers={"If-None-Match": tag}).status_code == 304
    assert client.get("/console/icon.svg", headers={"If-None-Match": tag}).status_code == 200


@pytest.mark.parametrize("name", ["houses.csv", "inbox.csv", "reviews.csv"])
def test_the_examples_are_those_of_the_manual(name):
    assert (FOLDER / "examples" / name).read_bytes() == (EXAMPLES / name).read_bytes()
