"""Clients that send half a request, send slowly, or leave."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from tests.support.calls import ok, refusal
from tests.support.server import Server, until

MIB = 2**20
TIMEOUT = 2


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    env = {"HEADWATER_READ_TIMEOUT_SECONDS": TIMEOUT, "HEADWATER_MAX_BUFFERED_BYTES": 4 * MIB}
    flags = ["--no-worker", "--allow-unauthenticated"]
    with Server(*flags, data_dir=tmp_path_factory.mktemp("strict"), env=env) as server:
        yield server


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=60)


def head(path, length):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


def read_until_closed(connection):
    reply = b""
    with suppress(ConnectionResetError):
        while chunk := connection.recv(MIB):
            reply += chunk
    return reply


def test_half_sent_requests_are_closed(strict):
    health = b"GET /healthz HTTP/1.1\r\n\r\n"
    chunked = b"POST /v1/classify HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n"
    cases = [  # what is sent at once, what is then repeated slowly, and the status of the reply
        (b"", b"", b""),
        (b"", b"\r\n", b""),
        (b"POST /v1/classify HTTP/1.1\r\nHo", b"", b""),
        (b"POST /v1/classify HTTP/1.1\r\n", b"X: y\r\n", b""),
        (health + b"GET /", b"a", b"200"),
        (head("/v1/classify", 1000) + b"{", b"", b"408"),
        (head("/v1/classify", 10_000) + b"{", b" ", b"408"),
        (chunked, b"", b"408"),
        (head("/v1/datasets", 1000) + b"a,b\n", b"", b"408"),
        (head("/v1/nothing", 10_000), b"a", b"404"),
    ]

    def send(case):
        start, repeated, _ = case
        reply = b""
        with connect(strict) as connection, suppress(ConnectionError):
            connection.sendall(start)
            connection.settimeout(0.3)
            for _ in range(200):
                try:
                    if not (chunk := connection.recv(MIB)):
                        break
                    reply += chunk
                except TimeoutError:
                    connection.sendall(repeated)
            else:
                return "still open"
        return reply[9:12]

    with ThreadPoolExecutor(len(cases)) as threads:
        assert list(threads.map(send, cases)) == [status for _, _, status in cases]
    until(lambda: not list(strict.data_dir.rglob("upload")))


def test_a_slow_upload_and_an_idle_connection_outlast_the_timeout(strict):
    def rows():
        yield b"x,y\n"
        for _ in range(12):
            time.sleep(TIMEOUT / 8)
            yield b"1,2\n" * 100

    with strict.client() as client, connect(strict) as idle:
        idle.sendall(head("/v1/nothing", 2))
        assert b" 404 " in idle.recv(MIB)
        idle.sendall(b"{}")  # the body of a request that is already refused
        assert ok(client.post("/v1/datasets", content=rows()), 201)["rows"] == 1200
        idle.sendall(b"GET /healthz HTTP/1.1\r\nConnection: close\r\n\r\n")
        assert b" 200 " in read_until_closed(idle)


def test_endless_headers_are_refused(strict):
    with connect(strict) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nX: " + b"a" * 2**17)
        assert b"over 128 KiB" in read_until_closed(connection)


def test_buffered_bodies_are_bounded_and_small_requests_still_pass(strict):
    with strict.client() as client, ExitStack() as stack:
        connections = [stack.enter_context(connect(strict)) for _ in range(3)]
        for connection in connections:
            connection.sendall(head("/v1/classify", 8 * MIB) + b" " * (3 * MIB + MIB // 2))
        refusal(client.post("/v1/classify", json={"model": "absent", "inputs": "a"}), 404)
        statuses = [connection.recv(MIB)[9:12] for connection in connections]
        assert sorted(statuses) == [b"408", b"429", b"429"]
        alone = {"model": "absent", "inputs": ["a" * MIB] * 6}
        refusal(client.post("/v1/classify", json=alone), 404)


def test_allow_unauthenticated_admits_forwarded_requests(strict):
    with strict.client(headers={"X-Forwarded-For": "203.0.113.7"}) as client:
        ok(client.get("/v1/datasets"))


def test_abandoned_uploads_are_not_stored(strict):
    names = ",".join(f"c{n}" for n in range(4000))
    table = (names + "\n" + (",".join(["1.5"] * 4000) + "\n") * 50).encode()
    logged = len(strict.log)
    with ExitStack() as connections:
        for _ in range(4):
            connection = connections.enter_context(connect(strict))
            connection.sendall(head("/v1/datasets?name=abandoned", len(table)) + table)
        until(lambda: sum(f.stat().st_size == len(table) for f in strict.data_dir.rglob("upload")))
    until(lambda: strict.log[logged:].count('"status": 499') == 4)
    until(lambda: not list(strict.data_dir.rglob("upload")))
    with strict.client() as client:
        ok(client.post("/v1/datasets", content="x,y\n1,2\n"), 201)
        assert "abandoned" not in [one["name"] for one in ok(client.get("/v1/datasets"))["data"]]
