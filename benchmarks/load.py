"""Mixed traffic at twice capacity, and one classification's latency while a job trains."""

import argparse
import asyncio
import csv
import json
import random
import statistics
import time
from collections import Counter

from benchmarks.harness import SHARED, serve, table
from tests.support.calls import ok, upload
from tests.support.journey import fit
from tests.support.server import until

with (SHARED / "data/text/sst2/train.csv").open(newline="") as file:
    SENTENCES = [row["text"] for row in csv.DictReader(file)]
chance = random.Random(0)


def request():
    text = chance.choice(SENTENCES)
    long = " ".join(chance.choices(SENTENCES, k=chance.randint(1, 12)))
    cut = {"overflow": "truncate"}
    rows = [{"x": x, "y": x + chance.random()} for x in range(50)]
    mix = [
        (40, "classify", {"model": "sentiment", "inputs": text}),
        (5, "classify", {"model": "sentiment", "inputs": long} | cut),
        (20, "embeddings", {"input": long} | cut),
        (10, "next-token", {"prompt": text}),
        (5, "score", {"inputs": text}),
        (2, "completions", {"prompt": text, "max_tokens": 4}),
        (3, "attention", {"model": "sentiment", "text": text, "layers": [0]}),
        (10, "predict", {"model": "houses", "rows": [{"area": chance.randint(40, 160)}]}),
        (5, "regressions", {"rows": rows, "formula": "y ~ x"}),
    ]
    [(_, route, body)] = chance.choices(mix, [weight for weight, *_ in mix])
    return route, json.dumps(body).encode()


async def status(port):
    """One request on a bare socket: httpx would take a good part of the cores under test."""
    route, body = request()
    head = f"POST /v1/{route} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
    try:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        reply = await asyncio.wait_for(reader.read(), 120)
        writer.close()
        return int(reply[9:12])
    except (OSError, ValueError) as error:
        return type(error).__name__


async def capacity(port, seconds):
    """Answers a second to 32 clients that each wait for their reply."""

    async def client(deadline):
        answered = 0
        while time.monotonic() < deadline:
            answered += await status(port) == 200
        return answered

    began = time.monotonic()
    answered = await asyncio.gather(*(client(began + seconds) for _ in range(32)))
    return sum(answered) / (time.monotonic() - began)


async def flood(server, rate, seconds):
    """Requests arrive at `rate`, answered or not. Returns statuses, and memory each second."""
    statuses, memory, pending = Counter(), [], set()
    began = due = time.monotonic()
    while due < began + seconds:
        pending.add(task := asyncio.create_task(status(server.port)))
        task.add_done_callback(
            lambda done: (statuses.update([done.result()]), pending.remove(done))
        )
        if due - began >= len(memory):
            memory.append(server.memory() / 2**20)
        due += chance.expovariate(rate)
        await asyncio.sleep(due - time.monotonic())
    await asyncio.gather(*pending)
    return statuses, memory


def soak(server, minutes):
    asyncio.run(capacity(server.port, 3))  # loads the models
    rate = asyncio.run(capacity(server.port, 15))
    statuses, memory = asyncio.run(flood(server, 2 * rate, 60 * minutes))
    level = memory[len(memory) // 5 :]  # the first fifth is the warm-up
    table(
        ["Minutes", "Capacity, requests/s", "Statuses", "Memory after warm-up, MB", "Spread"],
        [
            [
                minutes,
                rate,
                dict(statuses),
                f"{min(level):.0f} to {max(level):.0f}",
                f"{max(level) / min(level) - 1:.1%}",
            ]
        ],
        "Mixed traffic at twice capacity",
    )


def latencies(client, count=400):
    seconds = []
    for text in chance.sample(SENTENCES, count):
        began = time.perf_counter()
        ok(client.post("/v1/classify", json={"model": "sentiment", "inputs": text}))
        seconds.append(time.perf_counter() - began)
        time.sleep(0.02)  # lets the job back onto the cores
    return [1e3 * statistics.quantiles(seconds, n=100)[percent - 1] for percent in (50, 99)]


def beside_training(client):
    latencies(client, 50)
    idle = latencies(client)
    dataset = upload(client, SHARED / "data/text/sst2/train.csv")
    body = {"name": "busy", "dataset": dataset, "method": "finetune", "epochs": 50}
    job = "/v1/jobs/" + ok(client.post("/v1/classifiers", json=body), 202)["id"]

    def step():
        return (ok(client.get(job))["progress"] or {}).get("step") or 0

    first = until(step, 600, pause=0.5)
    busy = latencies(client)
    steps = step() - first
    ok(client.post(f"{job}/cancel"))
    table(
        ["", "Idle, ms", f"While a job takes {steps} steps, ms", "Ratio"],
        [[name, a, b, b / a] for name, a, b in zip(["Median", "p99"], idle, busy, strict=True)],
        "One classification beside training",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["soak", "training"])
    parser.add_argument("--minutes", type=float, default=10)
    options = parser.parse_args()
    with serve() as server, server.client() as client:
        if "soak" in options.parts:
            fit(client, "houses")
            soak(server, options.minutes)
        if "training" in options.parts:
            beside_training(client)


if __name__ == "__main__":
    main()
