import csv
import io
import json
import subprocess
import sys

from typer.testing import CliRunner

from headwater.cli.main import app
from headwater.version import __version__
from tests.support.calls import ok
from tests.support.journey import HOUSES, REVIEWS
from tests.support.services import free_ports


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "headwater", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert loaded.isdisjoint({"torch", "numpy", "polars", "fastapi", "pydantic", "httpx"})
    assert all(
        name in done.stdout for name in ("train", "classify", "fit", "next", "jobs", "models")
    )


def test_version_needs_no_command():
    assert CliRunner().invoke(app, ["--version"]).stdout == f"{__version__}\n"


def test_train_then_classify_list_and_roll_back(headwater):
    train = ["train", "cli-reviews", REVIEWS, "--base=tiny-encoder", "--method=head"]
    assert "cli-reviews@1" in headwater(*train).stdout
    job = json.loads(headwater(*train, "--set=promote=always", "--no-wait", "--json").stdout)
    assert (
        json.loads(headwater("jobs", job["id"], "--wait", "--json").stdout)["result"]["version"]
        == 2
    )
    assert job["id"] in headwater("jobs").stdout
    assert (
        json.loads(headwater("models", "cli-reviews", "--promote=1", "--json").stdout)["version"]
        == 1
    )
    assert len(json.loads(headwater("jobs", "--limit=1", "--full", "--json").stdout)) == 1
    headwater("jobs", job["id"], "--delete")
    assert job["id"] not in headwater("jobs").stdout
    assert "live" in headwater("models", "cli-reviews").stdout
    assert "cli-reviews" in headwater("models").stdout
    piped = json.loads(headwater("classify", "cli-reviews", "--json", input="good\r\nbad\n").stdout)
    assert piped == json.loads(headwater("classify", "cli-reviews", "good", "bad", "--json").stdout)
    assert len(piped["results"]) == 2


def test_users_markup_and_control_codes_are_escaped(headwater):
    shown = headwater("classify", "tiny-sentiment", "[bold]a[/bold] \x1b[2J").stdout
    assert "[bold]a[/bold] \\x1b[2J" in shown


def test_a_classified_table_keeps_its_columns_and_no_formula_runs(headwater, client, tmp_path):
    (table := tmp_path / "notes.csv").write_bytes("id;text\n007;=1+1\n008;café\n".encode("latin-1"))
    before = ok(client.get("/v1/datasets"))
    done = headwater("classify", "tiny-sentiment", "--file", table, "--read=encoding=latin-1")
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert [(row["id"], row["text"]) for row in rows] == [("007", "'=1+1"), ("008", "café")]
    assert {row["prediction"] for row in rows} <= {"NEGATIVE", "POSITIVE"}
    assert ok(client.get("/v1/datasets")) == before


def test_fit_and_next_print_tables_and_save_pictures(headwater, tmp_path):
    table = headwater("fit", HOUSES, "price ~ area", "--plot", tmp_path / "fit.svg").stdout
    assert "(Intercept)" in table
    assert "<svg" in (tmp_path / "fit.svg").read_text()
    top = json.loads(headwater("next", "the", "--model=tiny-gpt2", "--top-k=3", "--json").stdout)[
        "top"
    ]
    assert len(top) == 3
    assert f"{top[0]['prob']:.4g}" in headwater("next", "the", "--model=tiny-gpt2").stdout


def test_exit_codes_tell_failures_apart(headwater):
    assert "There is no model" in headwater("classify", "nobody", "a", status=1).stderr
    assert "absent.csv" in headwater("fit", "absent.csv", "y ~ x", status=1).stderr
    headwater("jobs", "--cancel", status=2)
    headwater("models", f"--url=http://127.0.0.1:{free_ports(1)[0]}", status=3)
    diverging = ["--base=tiny-encoder", "--method=finetune", "--set=learning_rate=1e6"]
    assert (
        "learning_rate" in headwater("train", "cli-diverges", REVIEWS, *diverging, status=4).stderr
    )
