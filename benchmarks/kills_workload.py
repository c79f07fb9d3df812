"""The client of the `kills` benchmark: it keeps storing things, and later checks each of them."""

import hashlib
import io
import itertools
import math
import threading
import time
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx

from tests.support.calls import finish, ok
from tests.support.journey import REVIEWS

# The training jobs publish under one name, so they also compete for its version numbers.
TRAINING = {
    "name": "tuned",
    "base": "tiny-encoder",
    "method": "finetune",
    "epochs": 8,
    "early_stopping": False,
    "promote": "always",
}
UNFINISHED_JOBS = 4


class Workload:
    def __init__(self, url):
        self._client = httpx.Client(base_url=url, timeout=60)
        self._stop = threading.Event()
        self._stored_at = self._advanced_at = -math.inf
        self.replies = Counter()
        self.datasets = {}  # id: the slope of its rows
        self.fits = {}  # name@version: its slope
        self.jobs = {}  # id: its route, and the slope of its data set

    @contextmanager
    def running(self):
        """Makes the undisturbed results to compare with, then works until the block ends."""
        self._reviews = self._call("POST", "/v1/datasets", content=REVIEWS.read_bytes())["id"]
        first = [self._submit(route, self._reviews, 0) for route in ("classifiers", "bulk/embed")]
        trained, embedded = (finish(self._client, job)["result"] for job in first)
        self._weights = _weights(self._client, f"tuned@{trained['version']}")
        self._vectors = self._client.get(f"/v1/datasets/{embedded['dataset']}/download").content
        with ThreadPoolExecutor(2) as pool:
            self._loops = [pool.submit(self._keep_storing), pool.submit(self._keep_submitting)]
            try:
                yield
            finally:
                self._stop.set()
            for loop in self._loops:
                loop.result()

    def working_since(self, moment):
        """Whether a data set and a fit were stored, and a job advanced, after that moment."""
        for loop in self._loops:
            if loop.done():
                loop.result()
        return min(self._stored_at, self._advanced_at) > moment

    def verify(self, client):
        """Whether each acknowledged thing is intact, by its kind; and each job's restarts."""

        def download(id):
            return client.get(f"/v1/datasets/{id}/download").content

        def predicts(model, slope):
            reply = client.post("/v1/predict", json={"model": model, "rows": [{"x": 100}]})
            return reply.is_success and math.isclose(
                reply.json()["results"][0]["value"], 100 * slope
            )

        def has_its_result(job):
            route, slope = self.jobs[job["id"]]
            if job["status"] != "succeeded":
                return False
            if route == "bulk/embed":
                return download(job["result"]["dataset"]) == self._vectors
            model = f"{job['result']['model']}@{job['result']['version']}"
            if route == "regressions":
                return predicts(model, slope)
            return _weights(client, model) == self._weights

        jobs = [finish(client, id) for id in self.jobs]
        results = [job["result"] for job in jobs if "version" in (job["result"] or {})]
        published = Counter((result["model"], result["version"]) for result in results)
        stored = [
            (name, version["version"])
            for name in {name for name, _ in published}
            for version in ok(client.get(f"/v1/models/{name}"))["versions"]
        ]
        intact = [has_its_result(job) for job in jobs]
        for job in itertools.compress(jobs, [not each for each in intact]):
            print("Not intact:", job)
        checked = {
            "Data sets": [download(id) == _rows(slope) for id, slope in self.datasets.items()],
            "Fits stored by a request": [predicts(*fit) for fit in self.fits.items()],
            "Jobs": intact,
            "Versions, each from exactly one job": [published[version] == 1 for version in stored],
        }
        return checked, [job["attempts"] - 1 for job in jobs]

    def _keep_storing(self):
        for slope in itertools.count(1):
            dataset = self._call("POST", "/v1/datasets", content=_rows(slope))["id"]
            self.datasets[dataset] = slope
            fit = self._call("POST", "/v1/regressions", json=_fit("direct", dataset))
            self.fits[f"direct@{fit['version']}"] = slope
            self._stored_at = time.monotonic()
            if self._stop.wait(0.2):
                return

    def _keep_submitting(self):
        routes = itertools.cycle(["classifiers", "regressions", "classifiers", "bulk/embed"])
        seen = set()
        while not self._stop.wait(0.1):
            jobs = self._call("GET", "/v1/jobs?limit=20")["data"]
            fractions = {(job["id"], (job["progress"] or {}).get("fraction")) for job in jobs}
            if any(fraction for _, fraction in fractions - seen):
                self._advanced_at = time.monotonic()
            seen |= fractions
            if sum(job["finished"] is None for job in jobs) < UNFINISHED_JOBS and self.datasets:
                self._submit(next(routes), *list(self.datasets.items())[-1])

    def _submit(self, route, dataset, slope):
        body = {
            "classifiers": TRAINING | {"dataset": self._reviews},
            "regressions": _fit("queued", dataset),
            "bulk/embed": {"dataset": self._reviews, "model": "tiny-encoder"},
        }[route]
        headers = {"Idempotency-Key": str(len(self.jobs)), "Prefer": "respond-async"}
        job = self._call("POST", f"/v1/{route}", json=body, headers=headers)
        self.jobs[job["id"]] = route, slope
        return job

    def _call(self, method, path, **options):
        """Retries a 503 or a broken connection. Any other failure ends the benchmark."""
        deadline = time.monotonic() + 300
        while time.monotonic() < deadline:
            try:
                reply = self._client.request(method, path, **options)
            except httpx.TransportError:
                self.replies["no reply"] += 1
            else:
                self.replies[reply.status_code] += 1
                if reply.status_code != 503:
                    assert reply.is_success, reply.text
                    return reply.json()
            time.sleep(0.2)
        raise TimeoutError(f"{method} {path}")


def _rows(slope):
    """Each x twice, one above and one below the line, so the fitted slope is exact."""
    return b"x,y\n" + b"".join(b"%d,%d\n" % (x, slope * x + e) for x in range(9) for e in (1, -1))


def _fit(name, dataset):
    return {"name": name, "dataset": dataset, "formula": "y ~ x"}


def _weights(client, model):
    archive = zipfile.ZipFile(io.BytesIO(client.get(f"/v1/models/{model}/download").content))
    names = sorted(name for name in archive.namelist() if name.endswith(".safetensors"))
    return hashlib.sha256(b"".join(map(archive.read, names))).hexdigest()
