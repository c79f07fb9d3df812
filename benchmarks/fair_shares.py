"""The latency of 29 keys' short requests, alone and while a thirtieth key sends heavy ones.

The 29 send at random times, at a rate that keeps the model thread a third busy. The thirtieth keeps
eight requests in flight, each as large as the default limits allow for its route, or for `flood`,
300 short ones. Run it on a machine that is doing nothing else.
"""

import argparse
import asyncio
import random
import statistics
import time
from collections import Counter

import psutil

from benchmarks.connection import connect
from benchmarks.harness import serve, table
from tests.support.calls import ok

KEYS = 29
WORDS = "the a film story was is not very good bad long slow and but of with many people".split()  # noqa: SIM905
chance = random.Random(0)


def text(words):
    return " ".join(chance.choices(WORDS, k=words))


def bulk(count, words):
    return [text(words)] * count


SHORT = {
    "embed": lambda: ("embeddings", {"input": text(12)}),
    "next-token": lambda: ("next-token", {"prompt": text(12)}),
}
HEAVY = {
    "texts": (8, lambda: ("embeddings", {"input": bulk(8192, 250)})),
    "scoring": (8, lambda: ("score", {"inputs": text(400_000), "detail": "totals"})),
    "generation": (8, lambda: ("completions", {"prompt": text(20), "n": 128, "max_tokens": 1000})),
    "attention": (
        8,
        lambda: ("attention", {"model": "gpt2", "text": text(1020), "include": ["summary"]}),
    ),
    "flood": (300, SHORT["embed"]),
}


async def short_requests(port, keys, request, rate, seconds):
    """Each request's latency from the time that it was due, and the statuses."""
    latencies, statuses, began = [], Counter(), time.perf_counter()

    async def client(key):
        async with connect(port, key) as post:
            due = began
            while (due := due + chance.expovariate(rate / len(keys))) < began + seconds:
                await asyncio.sleep(due - time.perf_counter())
                statuses[await post(*request())] += 1
                latencies.append(time.perf_counter() - due)

    await asyncio.gather(*map(client, keys))
    return latencies, statuses


async def beside(port, key, kind, measure, lead_seconds):
    clients, request = HEAVY[kind]
    sent = request()

    async def client():
        async with connect(port, key) as post:
            while (status := await post(*sent)) in (200, 429):
                await asyncio.sleep(1 if status == 429 else 0)  # as Retry-After asks
            raise RuntimeError(f"A heavy request got {status}.")

    tasks = [asyncio.create_task(client()) for _ in range(clients)]
    await asyncio.sleep(lead_seconds)
    result = await measure()
    for task in tasks:
        assert task.cancel(), task.exception()
    return result


async def until_idle(server):
    """A text that is being tokenized is finished even after its client has left."""
    process = psutil.Process(server.pid)
    while await asyncio.to_thread(process.cpu_percent, 0.2) > 20:
        pass


async def compare(server, keys, heavy_key, short, options):
    async with connect(server.port, keys[0]) as post:
        times = []
        for _ in range(5):
            began = time.perf_counter()
            assert await post(*SHORT[short]()) == 200
            times.append(time.perf_counter() - began)

    def measure():
        return short_requests(server.port, keys, SHORT[short], 1 / 3 / min(times), options.seconds)

    def p95(latencies):
        return 1e3 * statistics.quantiles(latencies, n=20, method="inclusive")[-1]

    alone, rows = p95((await measure())[0]), []
    for kind in options.heavy:
        latencies, statuses = await beside(server.port, heavy_key, kind, measure, options.lead)
        await until_idle(server)
        rows.append([short, kind, alone, p95(latencies), p95(latencies) / alone, dict(statuses)])
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", nargs="+", choices=SHORT, default=list(SHORT))
    parser.add_argument("--heavy", nargs="+", choices=HEAVY, default=list(HEAVY))
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--lead", type=float, default=1, help="the heavy key's head start")
    options = parser.parse_args()
    with (
        serve("--no-worker", env={"HEADWATER_API_KEY": "admin"}) as server,
        server.client() as client,
    ):
        *keys, heavy_key = (
            ok(client.post("/v1/keys", json={"name": f"key{at}", "role": "inference"}), 201)["key"]
            for at in range(KEYS + 1)
        )
        for request in SHORT.values():  # loads the models
            route, body = request()
            ok(client.post(f"/v1/{route}", json=body))
        rows = [
            row
            for short in options.short
            for row in asyncio.run(compare(server, keys, heavy_key, short, options))
        ]
    header = ["29 keys", "The thirtieth", "p95 alone, ms", "p95 beside, ms", "Ratio", "Statuses"]
    table(header, rows, "Short requests beside a heavy key")


if __name__ == "__main__":
    main()
