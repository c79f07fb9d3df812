import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.calls import ok
from tests.support.server import running, until

pytestmark = pytest.mark.slow
ROWS = [{"x": x, "y": 2 * x + x % 3} for x in range(12)]


def ready_processes(server):
    return re.findall(r'"API process ready", "pid": (\d+)', server.log)


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    [value] = [sample.value for sample in samples if labels.items() <= sample.labels.items()]
    return value


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_two_processes_act_as_one_server(start_server, tiny):
    model = f"--model=mood={tiny['tiny-sentiment']}"
    server = start_server("--api-processes=2", "--no-worker", model, env={"HEADWATER_API_KEY": "k"})
    classify = {"model": "mood", "inputs": "a good film"}
    with server.client() as one, server.client() as other:
        assert ok(one.post("/v1/classify", json=classify)) == ok(
            other.post("/v1/classify", json=classify)
        )
        processes = [running(psutil.Process(int(pid))) for pid in ready_processes(server)]
        for process in processes:  # each has one of the two connections
            assert until(lambda process=process: len(process.net_connections()) == 1, 5)

        # What is changed through one process holds at once on the other.
        def predicted():
            return other.post("/v1/predict", json={"model": "line", "rows": [{"x": 1}]})

        for version in (1, 2):
            ok(one.post("/v1/regressions", json={"name": "line", "rows": ROWS, "formula": "y ~ x"}))
            ok(one.put("/v1/models/line/live", json={"version": version}))
            assert ok(predicted())["version"] == version
        ok(one.delete("/v1/models/line?force=true"))
        assert predicted().status_code == 404

        made = {"name": "app", "role": "inference", "requests_per_minute": 3}
        app = {"Authorization": f"Bearer {ok(one.post('/v1/keys', json=made), 201)['key']}"}
        statuses = [client.get("/v1/me", headers=app).status_code for client in (other, one) * 3]
        assert statuses == [200] * 3 + [429] * 3
        assert one.delete("/v1/keys/app").is_success
        assert other.get("/v1/me", headers=app).json()["error"]["code"] == "key_revoked"

        ok(one.put("/v1/models/mood/monitoring", json={"keep_text": True}))
        [result] = ok(other.post("/v1/classify", json=classify))["results"]
        [kept] = ok(one.get("/v1/models/mood/traffic/texts"))["data"]
        assert result["prediction_id"] in kept.values()
        ok(other.post("/v1/classify", json=classify))

    def fresh(function):
        with server.client() as client:
            return function(client)

    processes[0].kill()
    until(lambda: "replacing it" in server.log)
    counted = {"name": "headwater_request_seconds_count", "route": "/v1/classify"}
    assert [fresh(lambda client: metric(client, **counted)) for _ in range(3)] == [4] * 3
    until(lambda: len(ready_processes(server)) == 3)
    assert fresh(lambda client: metric(client, "headwater_api_processes")) == 2
    assert fresh(lambda client: metric(client, "headwater_models_loaded")) == 1

    family = server.children()
    os.kill(server.pid, signal.SIGKILL)
    until(lambda: all(map(has_ended, family)))
    assert server.log.count("Headwater is at") == 1 and "Traceback" not in server.log


def test_sigterm_lets_every_process_finish_its_request(start_server):
    server = start_server("--api-processes=2")

    def upload(_):
        def slowly():
            yield b"x,y\n1,2\n"
            begun.append(True)
            until(lambda: refuses() if len(begun) > 2 else False)
            yield b"2,4\n3,7\n"

        with server.client() as client:
            ok(client.get("/healthz"))
            return client.post("/v1/datasets", content=slowly()).status_code

    def refuses():
        try:
            httpx.get(f"{server.url}/healthz")
        except httpx.TransportError:
            return True

    begun = []
    with ThreadPoolExecutor() as threads:
        statuses = threads.map(upload, range(2))
        until(lambda: len(begun) == 2 and "Worker started" in server.log)
        family = server.children()
        begun.append(True)
        assert server.stop() == 0
        assert list(statuses) == [201, 201]
    assert len(family) == 3 and all(map(has_ended, family))


def test_an_error_in_starting_is_printed_once(start_server):
    server = start_server("--api-processes=2", "--no-worker", "--device=cuda:99", wait=False)
    assert server.process.wait(120) == 1
    assert server.log.count("Application startup failed") == 1, server.log
