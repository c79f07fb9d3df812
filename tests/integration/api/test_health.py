from prometheus_client.parser import text_string_to_metric_families

from tests.support.calls import ok


def test_a_started_server_is_alive_and_ready(client):
    assert ok(client.get("/healthz"))["status"] == "alive"
    assert ok(client.get("/readyz")) == {
        "status": "ready",
        "database": True,
        "store": True,
        "failed_models": {},
    }


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(s.name, *sorted(s.labels.values())): s.value for f in families for s in f.samples}


def test_metrics_count_requests_batches_jobs_and_memory(client):
    before = samples(client)
    ok(client.post("/v1/classify", json={"model": "tiny-sentiment", "inputs": "a good film"}))
    after = samples(client)
    requests = ("headwater_request_seconds_count", "/v1/classify", "200", "POST")
    assert after[requests] == before.get(requests, 0) + 1
    tokens = ("headwater_batch_tokens_sum",)
    assert after[tokens] == before[tokens] + 5  # [CLS] a good film [SEP]
    assert after[("headwater_queue_length",)] == 0
    assert ("headwater_jobs", "queued") in after
    assert 0 < after[("headwater_model_memory_bytes",)] < after[("process_resident_memory_bytes",)]
