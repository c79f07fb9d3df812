"""Installed from a wheel or a git URL, and run in a folder with modules of the user's own."""

import shutil
import site
import subprocess
import sys

import pytest

from tests.support.journey import ROOT, classify, fit, predict, train

pytestmark = pytest.mark.slow


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("headwater-*.whl"))


def git_url(_folder):
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("needs a git clone")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_does_the_whole_job(source, tmp_path, tiny, start_server):
    venv, home = tmp_path / "venv", tmp_path / "home"
    python = venv / "bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", source(tmp_path))
    # Borrow the dependencies. Python reads no .pth file there, so the working copy stays out.
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    home.mkdir()
    for name in ("models", "service", "random"):
        (home / f"{name}.py").write_text("raise SystemExit('imported from the working folder')")
    found = run(python, "-P", "-c", "import headwater; print(headwater.__file__)", cwd=home)
    assert found.startswith(str(packages))

    base = f"--model=tiny-encoder={tiny['tiny-encoder']}"
    with start_server(base, headwater=[venv / "bin/headwater"], cwd=home).client() as client:
        train(client, "reviews", method="finetune", epochs=1)
        assert classify(client, "reviews")["version"] == 1
        fit(client, "houses")
        assert predict(client, "houses")["results"][0]["value"] > 0
        assert [client.get(page).status_code for page in ("/", "/docs")] == [200, 200]
