"""Steps that many tests take over HTTP."""

from contextlib import suppress
from pathlib import Path

from tests.support.server import until


def ok(response, status=200):
    """The reply's JSON, given the expected status."""
    assert response.status_code == status, response.text
    return response.json()


def refusal(response, status=422):
    """The error in a reply, which must have the documented shape."""
    error = ok(response, status)["error"]
    assert set(error) == {"code", "message", "param", "type"}
    return error


def upload(client, content, **options):
    """Store bytes, a string or a file as a data set, and return its id."""
    body = content.read_bytes() if isinstance(content, Path) else content
    return ok(client.post("/v1/datasets", content=body, params=options), 201)["id"]


def finish(client, job, seconds=600):
    """Wait until a job (a 202 response, its JSON or its id) has ended, and return it."""
    if hasattr(job, "status_code"):
        job = ok(job, 202)
    path = f"/v1/jobs/{job if isinstance(job, str) else job['id']}"

    def ended():
        job = ok(client.get(path))
        return job if job["status"] not in ("queued", "running") else None

    return until(ended, seconds, pause=0.1)


def files_holding(folder, texts):
    """The files under a folder that contain any of these byte strings."""
    found = []
    for path in filter(Path.is_file, folder.rglob("*")):
        with suppress(FileNotFoundError):
            content = path.read_bytes()
            found += [path] * any(text in content for text in texts)
    return found
