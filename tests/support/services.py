"""Real PostgreSQL and SeaweedFS on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import pytest
from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.support.server import Process, until


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name} on PATH; .ci/run installs it")


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


@contextmanager
def frozen(process):
    """SIGSTOP a `Process` and all that it started, for the length of the block."""
    parent = psutil.Process(process.pid)
    parent.suspend()
    family = [*parent.children(recursive=True), parent]
    try:
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.suspend()
        yield
    finally:
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.resume()


class Postgres:
    def __init__(self, user="headwater", password="for-tests"):
        self._server, initdb = program("postgres"), program("initdb")
        self._owner = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to be root
        self._folder = Path(tempfile.mkdtemp())
        (self._folder / "password").write_text(password)
        if self._owner:
            shutil.chown(self._folder, self._owner)
        [self.port] = free_ports(1)
        self._url = f"postgresql://{user}:{password}@127.0.0.1:{self.port}"
        options = ["--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"]
        subprocess.run(
            [initdb, "data", f"--username={user}", "--locale=C", *options],
            cwd=self._folder,
            user=self._owner,
            check=True,
            stdout=subprocess.DEVNULL,
        )
        self.start()

    def start(self):
        command = [self._server, "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", ""]
        self._process = Process(command, cwd=self._folder, user=self._owner)
        self._process.wait_for("ready to accept connections")

    def crash(self):
        self._process.process.send_signal(signal.SIGQUIT)  # immediate shutdown, as in a crash
        self._process.process.wait()

    def kill(self):
        self._process.kill()

    def frozen(self):
        return frozen(self._process)

    def execute(self, statement):
        with psycopg.connect(f"{self._url}/postgres", autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self, name=None):
        name = name or f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name}")
        return {"HEADWATER_DATABASE_URL": f"{self._url}/{name}"}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)


class Seaweed(Process):
    def __init__(self, folder, arguments=("server", "-s3", "-s3.port.iceberg=0"), keys=None):
        self.keys = keys or {"AWS_ACCESS_KEY_ID": "tests", "AWS_SECRET_ACCESS_KEY": "for-tests"}
        parts = ("s3", "master", "volume", "filer")
        names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        local = ports | {"dir": folder, "master.volumeSizeLimitMB": 256, "volume.max": 30}
        local |= dict.fromkeys(("ip", "ip.bind", "s3.ip.bind"), "127.0.0.1")
        local |= {f"{part}.localSocket": folder / f"{part}.sock" for part in ("filer", "s3")}
        flags = [f"-{name}={value}" for name, value in local.items()]  # the last of a flag wins
        self._command, self._folder = [program("weed"), *arguments, *flags], folder
        self.start()

    def start(self):
        super().__init__(self._command, self.keys, cwd=self._folder)
        try:
            until(lambda: all(self._writes() for _ in range(3)), 90, pause=0.5)
        except BaseException:
            self.kill()
            raise

    def frozen(self):
        return frozen(self)

    def new_store(self):
        url = f"s3://headwater/{uuid.uuid4().hex}"
        return self.keys | {"HEADWATER_STORE_URL": url, "AWS_ENDPOINT_URL": self.endpoint}

    def _writes(self):
        store = S3Store(
            "headwater",
            endpoint=self.endpoint,
            access_key_id=self.keys["AWS_ACCESS_KEY_ID"],
            secret_access_key=self.keys["AWS_SECRET_ACCESS_KEY"],
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )
        assert self.process.poll() is None, self.log
        try:
            return store.put("probe", b"probe")
        except (BaseError, OSError):
            return None
