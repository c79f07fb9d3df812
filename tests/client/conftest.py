import pytest
from typer.testing import CliRunner

from headwater import Client
from headwater.cli.main import app


@pytest.fixture
def api(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture
def headwater(server):
    def run(*arguments, status=0, input=None):
        env = {"HEADWATER_URL": server.url}
        done = CliRunner().invoke(
            app, list(map(str, arguments)), input, env, catch_exceptions=False
        )
        assert done.exit_code == status, done.output
        return done

    return run
