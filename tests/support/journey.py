"""What a new user does, in short, to show that an installation or a deployment works."""

from pathlib import Path

from tests.support.calls import finish, ok, upload

ROOT = Path(__file__).parents[2]
REVIEWS = ROOT / "examples" / "reviews.csv"
HOUSES = ROOT / "examples" / "houses.csv"


def submit(client, name, headers=None, **options):
    """Queue a classifier on the tiny encoder, which the server must have as `tiny-encoder`."""
    body = {"name": name, "base": "tiny-encoder", "method": "head"} | options
    body["dataset"] = body.get("dataset") or upload(client, REVIEWS)
    return ok(client.post("/v1/classifiers", json=body, headers=headers), 202)


def train(client, name, **options):
    job = finish(client, submit(client, name, **options))
    assert job["status"] == "succeeded", job
    return job["result"]


def classify(client, model):
    inputs = ["A lovely kettle.", "It broke at once, and nobody would mend it."]
    return ok(client.post("/v1/classify", json={"model": model, "inputs": inputs}))


def fit(client, name, predictors=("area",)):
    body = {"response": "price", "predictors": predictors, "name": name}
    return ok(client.post("/v1/regressions", json=body | {"dataset": upload(client, HOUSES)}))


def predict(client, model):
    return ok(client.post("/v1/predict", json={"model": model, "rows": [{"area": 80, "age": 9}]}))
