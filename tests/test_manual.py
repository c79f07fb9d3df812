"""Every `bash` and `python` block of the manual runs, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.calls import ok
from tests.support.journey import ROOT
from tests.support.server import environment
from tests.support.services import program

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUNNERS = {"bash": ["bash", "-eo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def blocks(page, language):
    return "\n".join(re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text()))


def run(server, page, language, scratch):
    script = re.sub(
        r"(localhost|127\.0\.0\.1):8000", f"127.0.0.1:{server.port}", blocks(page, language)
    )
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = environment(HEADWATER_URL=server.url, TMPDIR=scratch, PATH=path)
    done = subprocess.run(
        [*RUNNERS[language], script], cwd=ROOT, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    assert '"error":{' not in done.stdout
    return done.stdout


@pytest.mark.slow
@pytest.mark.pretrained
def test_the_readmes_walk_through(server, tmp_path):
    program("curl")
    printed = run(server, ROOT / "README.md", "bash", tmp_path)
    for expected in (
        '"label":"billing"',
        '"added":1',
        '"prediction_id":',
        '"term":"district[suburb]"',
        '"token":" time"',
        '"attention":[[[[',
    ):
        assert expected in printed


@pytest.mark.slow
@pytest.mark.pretrained
@pytest.mark.parametrize(
    ("page", "language"),
    [(page, language) for page in PAGES[1:] for language in RUNNERS if blocks(page, language)],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_guides_examples_run(server, client, page, language, tmp_path):
    program("jq")
    earlier = {job["id"] for job in ok(client.get("/v1/jobs?status=failed"))["data"]}
    run(server, page, language, tmp_path)
    assert {job["id"] for job in ok(client.get("/v1/jobs?status=failed"))["data"]} == earlier


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", file.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
