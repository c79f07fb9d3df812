"""Small labelled data that a tiny model can learn, and the steps of training on it."""

import csv
import io
import random

from tests.support.calls import finish, ok, upload

# Each class has a letter of its own. The filler has none of them.
CUES = {"x": "x x x", "y": "y y y", "z": "z z z"}
FILLER = "abcdefgh"


def sentence(generator, *cues, words=4):
    parts = [*generator.choices(FILLER, k=words), *cues]
    generator.shuffle(parts)
    return " ".join(parts)


def labelled(count, labels="xy", seed=0):
    generator = random.Random(seed)
    cycle = [labels[at % len(labels)] for at in range(count)]
    return [{"text": sentence(generator, CUES[label], words=5), "label": label} for label in cycle]


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def submit(client, name, rows, **options):
    body = {"name": name, "dataset": upload(client, as_csv(rows)), "base": "tiny-encoder"}
    return client.post("/v1/classifiers", json=body | {"method": "head"} | options)


def train(client, name, rows, **options):
    job = finish(client, submit(client, name, rows, **options))
    assert job["status"] == "succeeded", job["error"]
    return job["result"]


def classify(client, model, inputs, **options):
    body = {"model": model, "inputs": inputs} | options
    return ok(client.post("/v1/classify", json=body))["results"]


def report(client, model):
    return ok(client.get(f"/v1/models/{model}/report"))


def codes(reply):
    return {notice["code"] for notice in reply["notices"]}
