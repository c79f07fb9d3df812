"""The API reference is complete, and the API conforms to it."""

import subprocess
import sys
from collections import Counter

import pytest

from headwater.api.error_codes import CODES
from tests.support.calls import ok
from tests.support.journey import ROOT


def test_every_route_has_a_summary_an_example_and_its_errors(client):
    reference = ok(client.get("/openapi.json"))
    schemas = reference["components"]["schemas"]
    lacking = []
    for path, methods in reference["paths"].items():
        for method, route in methods.items():
            has = {"summary": route.get("summary") and route.get("description")}
            for media in route.get("requestBody", {}).get("content", {}).values():
                body = schemas.get(
                    media["schema"].get("$ref", "").rpartition("/")[2], media["schema"]
                )
                has["example"] = has.get("example") or {"example", "examples"} & {*body, *media}
            for parameter in route.get("parameters", []):
                if parameter["in"] == "path":
                    has[f"example of {parameter['name']}"] = parameter["schema"].get("examples")
            if path not in ("/healthz", "/readyz"):
                error = route["responses"]["422"]["content"]["application/json"]["schema"]
                has["errors"] = error["$ref"].endswith("/ErrorReply")
            lacking += [f"{method} {path}: {what}" for what, there in has.items() if not there]
    assert lacking == []


def test_operation_ids_are_unique(client):
    paths = ok(client.get("/openapi.json"))["paths"]
    ids = Counter(route["operationId"] for methods in paths.values() for route in methods.values())
    assert [id for id, count in ids.items() if count > 1] == []


def test_schema_names_are_plain_class_names(client):
    """pydantic adds the module path to two classes of one name."""
    schemas = ok(client.get("/openapi.json"))["components"]["schemas"]
    assert [name for name in schemas if not name.isalnum()] == []


def test_the_reference_lists_the_error_codes(client):
    description = ok(client.get("/openapi.json"))["info"]["description"]
    assert all(f"| `{code}` | {status} |" in description for code, status, _ in CODES)


@pytest.mark.slow
def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_schema():
    command = [
        sys.executable,
        "-m",
        "benchmarks.conformance",
        "--examples=5",
        "--phases=examples,fuzzing",
    ]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
