"""The notebooks in examples/ run, and what their prose says is true of their output."""

import re
import shutil
from base64 import b64decode

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.journey import ROOT
from tests.support.server import environment

EXAMPLES = ROOT / "examples"


@pytest.fixture
def run(server, tmp_path):
    """Runs a notebook in a copy of examples/, and returns the text of its output."""

    def run(name):
        shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
        notebook = nbformat.read(tmp_path / f"{name}.ipynb", as_version=4)
        env = environment(HEADWATER_URL=server.url, IPYTHONDIR=tmp_path / "ipython")
        NotebookClient(notebook, timeout=600).execute(cwd=tmp_path, env=env)
        assert b64decode(notebook.cells[-1].outputs[-1].data["image/png"]).startswith(b"\x89PNG")
        printed = "".join(
            output.get("text") or output.data.get("text/plain", "") + "\n"
            for cell in notebook.cells
            for output in cell.get("outputs", [])
        )
        assert "Warning" not in printed
        return printed

    return run


def numbers_after(start, printed):
    """The numbers in the rest of the first line that begins with the pattern `start`."""
    rest = re.search(rf"(?m)^{start} (.*)", printed)[1]
    return [float(number) for number in re.findall(r"-?\d+\.?\d*(?:e-\d+)?", rest)]


@pytest.mark.slow
@pytest.mark.pretrained
def test_tickets_become_a_watched_classifier(run):
    printed = run("tickets-to-classifier")
    before, after = map(int, re.findall(r"Accuracy (\d+)% on 78 unseen", printed))
    assert 85 <= before <= after
    assert "version 4 is live" in printed
    assert numbers_after("Live accuracy", printed)[0] >= 90
    assert "80 tickets so far. Drift alarm: False" in printed
    assert "120 tickets so far. Drift alarm: True" in printed
    examples = printed.partition("such as:\n")[2].splitlines()[:5]
    german = (EXAMPLES / "inbox-german.csv").read_text()
    assert [example in german for example in examples] == [True] * 5
    assert "A new German ticket goes to: german" in printed


@pytest.mark.slow
def test_a_spreadsheet_becomes_a_table_and_a_figure(run, tmp_path):
    printed = run("spreadsheet-to-table")
    assert "90 rows of ['pot', 'soil', 'water', 'height', 'mass']" in printed
    assert "- similar_values:" in printed and "Refused. Option: missing" in printed
    for soil, simulated in {"clay": 0.02, "loam": 0.08, "sand": 0.05}.items():
        *_, low, high = numbers_after(f"water +{soil}", printed)
        assert low < simulated < high
    assert numbers_after("clay - loam +20", printed)[4] > 0.05
    assert numbers_after("loam - sand +100", printed)[0] > 4
    assert r"Water (ml/day) $\times$ Loam" in (tmp_path / "seedlings-table.tex").read_text()
    assert (tmp_path / "seedlings-figure.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.slow
@pytest.mark.pretrained
def test_sentences_become_surprisal_attention_and_a_mixed_model(run):
    printed = run("sentences-to-mixed-model")
    without_comma, with_comma = numbers_after('"ran":', printed)
    assert without_comma > with_comma + 3
    assert "hunted, the deer [' was', ' were'" in printed
    assert "Layer 4, head 11: weight 1.00" in printed
    for term, simulated in {"surprisal": 4, "previous": 2, "length": 3}.items():
        estimate, error, *_ = numbers_after(term, printed)
        assert abs(estimate - simulated) < 2 * error
    _, _, low, _ = numbers_after("Gain", printed)
    assert low > 0


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_can_be_read_without_running_it(path):
    cells = nbformat.read(path, as_version=4).cells
    assert "image/png" in cells[-1].outputs[-1].data
    assert all(one.output_type != "error" for cell in cells for one in cell.get("outputs", []))
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    for target in re.findall(r"\]\(([^)#]+)", prose):
        assert (EXAMPLES / target).exists(), target
