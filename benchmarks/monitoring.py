"""The drift alarm's hits and false alarms, and what monitoring costs, over HTTP with MiniLM.

    python -m benchmarks.monitoring drift [--sets banking77 clinc150] [--seeds 0 1]
    python -m benchmarks.monitoring throughput [--seconds 45]

The classifiers are frozen heads. Run `throughput` on a machine that is doing nothing else.
"""

import argparse
import asyncio
import itertools
import json
import random
import re
import time
from collections import defaultdict

import polars as pl
import psutil

from benchmarks.harness import SHARED, serve, table
from tests.support.calls import finish, ok, upload

WINDOW, NEW_TEXTS, LEFT_OUT = 500, 50, 5
CLIENTS, BULK_TEXTS = 32, 256
SETTINGS = {"off": {"sample": 0}, "on, keeping texts": {"keep_text": True}}


def read(name, file):
    return pl.read_csv(SHARED / "data/text" / name / file, infer_schema=False)


def texts_of(rows, *labels):
    return rows.filter(pl.col("label").is_in(labels))["text"].to_list()


def train(client, name, rows, **options):
    body = {"name": name, "dataset": upload(client, rows.write_csv()), "method": "head"} | options
    job = finish(client, client.post("/v1/classifiers", json=body), seconds=3600)
    assert job["status"] == "succeeded", job["error"]


def window(client, name, texts):
    since = time.time()
    ok(client.post("/v1/classify", json={"model": name, "inputs": texts, "top_k": 1}))
    return ok(client.get(f"/v1/models/{name}/traffic", params={"since": since}))


def drift_trials(client, dataset, seed, calm_windows):
    """Yields each window's kind, its traffic report and its new texts.

    Calm texts are drawn from the test set. A close topic is a class that training left out, and a
    distant one is a class of the other data set.
    """
    chance, name = random.Random(seed), f"{dataset}-{seed}"
    rows, test = read(dataset, "train.csv"), read(dataset, "test.csv")
    other = read("clinc150" if dataset == "banking77" else "banking77", "train.csv")
    labels = sorted(set(rows["label"]))
    left_out = chance.sample(
        [one for one in labels if len(texts_of(rows, one)) >= NEW_TEXTS], LEFT_OUT
    )
    known = [label for label in labels if label not in left_out]
    train(client, name, rows.filter(pl.col("label").is_in(known)), seed=seed)
    ok(client.put(f"/v1/models/{name}/monitoring", json={"keep_text": True}))

    calm = texts_of(test, *known)
    for _ in range(calm_windows):
        yield "Calm", window(client, name, chance.sample(calm, WINDOW)), []
    for _ in range(LEFT_OUT):
        common = texts_of(test, *chance.sample(known, 5))
        rest = chance.sample(sorted(set(calm) - set(common)), WINDOW - len(common))
        yield "Five known labels are far commoner", window(client, name, common + rest), []
    distant = [one for one in sorted(set(other["label"])) if len(texts_of(other, one)) >= NEW_TEXTS]
    topics = [("A close topic", texts_of(rows, label)) for label in left_out]
    topics += [
        ("A distant topic", texts_of(other, one)) for one in chance.sample(distant, LEFT_OUT)
    ]
    for kind, topic in topics:
        new = chance.sample(topic, NEW_TEXTS)
        yield kind, window(client, name, chance.sample(calm, WINDOW - NEW_TEXTS) + new), new


def shows(topics, new):
    """Whether four fifths of the largest topic's examples are new texts."""
    examples = topics[0]["examples"] if topics else []
    return bool(examples) and sum(text in new for text in examples) >= 0.8 * len(examples)


def drift(options):
    found = defaultdict(list)
    with serve() as server, server.client() as client:
        for dataset, seed in itertools.product(options.sets, options.seeds):
            calm_windows = options.calm // len(options.seeds)
            for kind, traffic, new in drift_trials(client, dataset, seed, calm_windows):
                seen, shift = traffic["drift"], traffic["label_shift"]
                outcome = (
                    seen["unfamiliar"],
                    seen["alarm"],
                    shows(seen["topics"], new),
                    shift["alarm"],
                )
                found[dataset, kind].append(outcome)
    header = [
        "Data",
        "Traffic",
        "Windows",
        "Mean unfamiliar",
        "Alarms",
        "Topic shown",
        "Label shift",
    ]
    rows = []
    for place, outcomes in found.items():
        unfamiliar, *counts = map(sum, zip(*outcomes, strict=True))
        rows.append([*place, len(outcomes), unfamiliar / len(outcomes), *counts])
    table(header, rows, f"Windows of {WINDOW} texts, with {NEW_TEXTS} of any new topic")


async def send(port, bodies, clients):
    """On bare sockets: httpx would take a good part of the cores under test."""

    async def caller():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for body in bodies:
            head = f"POST /v1/classify HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
            writer.write(f"{head}\r\n\r\n".encode() + body)
            reply = await reader.readuntil(b"\r\n\r\n")
            assert reply[9:12] == b"200", reply
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", reply)[1]))
        writer.close()

    await asyncio.gather(*(caller() for _ in range(clients)))


def timed_turn(server, texts, size, clients):
    """The seconds, and the server's CPU seconds, to answer the texts in requests of `size`."""
    requests = (
        {"model": "bank", "inputs": texts[at : at + size]} for at in range(0, len(texts), size)
    )
    bodies = [json.dumps(request).encode() for request in requests]
    process = psutil.Process(server.pid)
    began, cpu = time.perf_counter(), sum(process.cpu_times()[:2])
    asyncio.run(send(server.port, iter(bodies), clients))
    return time.perf_counter() - began, sum(process.cpu_times()[:2]) - cpu


def throughput(options):
    """The settings take turns on the same texts. A turn lasts long enough to include writes."""
    rows = read("banking77", "train.csv").sample(options.rows, seed=0)
    pool = read("banking77", "test.csv")["text"].sample(fraction=1, shuffle=True, seed=0).to_list()
    loads = {
        f"{CLIENTS} clients, one text each": (1, CLIENTS),
        f"2 clients, {BULK_TEXTS} texts each": (BULK_TEXTS, 2),
    }
    lines = []
    with serve() as server, server.client() as client:
        train(client, "bank", rows, dev_fraction=0.1, test_fraction=0)
        for load, shape in loads.items():
            timed_turn(server, pool[:CLIENTS], *shape)
            seconds, _ = timed_turn(server, pool[:BULK_TEXTS], *shape)
            turns = options.rounds * len(SETTINGS) * len(loads)
            texts = (pool * 10)[: round(BULK_TEXTS / seconds * options.seconds / turns)]
            spent = defaultdict(list)
            for turn in range(options.rounds):
                for name in list(SETTINGS)[:: -1 if turn % 2 else 1]:
                    ok(client.put("/v1/models/bank/monitoring", json=SETTINGS[name]))
                    spent[name].append(timed_turn(server, texts, *shape))
                    time.sleep(0.7)  # the server compares the texts that it put off while busy
            assert ok(client.get("/v1/models/bank/traffic"))["dropped"] == 0
            totals = {
                name: list(map(sum, zip(*turns, strict=True))) for name, turns in spent.items()
            }
            sent = len(texts) * options.rounds
            lines += [
                [load, name, sent / wall, f"{totals['off'][0] / wall:.1%}", 1e3 * cpu / sent]
                for name, (wall, cpu) in totals.items()
            ]
    header = ["Load", "Monitoring", "Texts/s", "Of off", "Server's CPU, ms a text"]
    table(header, lines, "Throughput of a frozen head on Banking77")


PARTS = {"drift": drift, "throughput": throughput}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--sets", nargs="+", default=["banking77", "clinc150"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--calm", type=int, default=100, help="calm windows for each data set")
    parser.add_argument("--rows", type=int, default=9200, help="training rows, for throughput")
    parser.add_argument("--seconds", type=float, default=45, help="of load, for throughput")
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](arguments)
