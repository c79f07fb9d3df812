import os
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, settings

from tests.support.server import Process, Server, until
from tests.support.services import Postgres, Seaweed
from tests.support.tiny_models import tiny_models

SHARED = Path(__file__).parents[2] / "shared"

# For parallel runs. The processes have a core each, so more threads would spin, and a worker of low
# priority would be starved by the other tests.
PARALLEL = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "HEADWATER_THREADS"], "1"
) | {"HEADWATER_WORKER_NICE": "0"}

# They start first, so that no long file is left running alone at the end.
LONGEST = ("deployment", "faults", "releases", "test_manual", "integration/classifiers")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail any test that skips")


def pytest_configure(config):
    """Before a parallel run's processes start, give them their variables and `preloaded.py`."""
    if not config.getoption("numprocesses", None):
        return
    os.environ |= PARALLEL
    stack = ExitStack()
    config.add_cleanup(stack.close)
    folder = stack.enter_context(TemporaryDirectory())
    quiet = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    command = [sys.executable, "-m", "tests.support.preloaded", folder]
    stack.enter_context(
        Process(command, quiet | {"HF_HUB_DISABLE_TELEMETRY": "1"}, cwd=config.rootpath)
    )
    until(lambda: os.access(f"{folder}/python", os.X_OK))
    os.environ["PRELOADED_FOLDER"] = folder


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.removeprefix("tests/").startswith(LONGEST))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _strictly((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _strictly((yield), collector.config)


def _strictly(report, config):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"Skipped under --no-skips: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the public data sets in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def tiny():
    return tiny_models()


@pytest.fixture(scope="session")
def server(tiny, tmp_path_factory):
    """One API and worker for the whole run, serving the tiny models and the built-ins in fp32."""
    flags = [f"--model={name}={folder}" for name, folder in tiny.items()]
    env = {"HEADWATER_LOG_LEVEL": "debug"}
    with Server(*flags, "--precision=fp32", data_dir=tmp_path_factory.mktemp("data"), env=env) as s:
        yield s


@pytest.fixture(scope="session")
def client(server):
    with server.client() as client:
        yield client


@pytest.fixture
def start_server(tmp_path):
    """Starts servers that end with the test. By default they share one data folder."""
    with ExitStack() as servers:

        def start(*flags, data_dir=tmp_path / "data", **options):
            return servers.enter_context(Server(*flags, data_dir=data_dir, **options))

        yield start


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as postgres:
        yield postgres


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    with Seaweed(tmp_path_factory.mktemp("seaweed")) as seaweed:
        yield seaweed


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.services)])
def database(request):
    """The variables for an empty database of each kind."""
    return {} if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A failing test shows what the shared server logged as an error meanwhile."""
    server = item.funcargs.get("server")
    start = len(server.log) if server else 0
    try:
        return (yield)
    except BaseException:
        if server:
            lines = server.log[start:].splitlines()
            print(*(line for line in lines if '"level": "error"' in line), sep="\n")
        raise
