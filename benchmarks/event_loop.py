"""The event loop's CPU time for each request, while 32 clients send one text a request.

It is the time of the server's main thread, so other work on the machine hardly changes it.
"""

import argparse
import asyncio
import os
from pathlib import Path

import psutil

from benchmarks.connection import connect
from benchmarks.harness import serve, table
from tests.support.tiny_models import tiny_models

CLIENTS = 32
CASES = {
    "classify": ("classify", "tiny-sentiment", "inputs"),
    "embed": ("embeddings", "tiny-encoder", "input"),
    "next-token": ("next-token", "tiny-gpt2", "prompt"),
    "score": ("score", "tiny-gpt2", "inputs"),
    "minilm": ("embeddings", "minilm", "input"),
}


async def send(port, case, count):
    route, model, field = CASES[case]
    numbers = iter(range(count))

    async def client():
        async with connect(port) as post:
            for number in numbers:
                body = {"model": model, field: f"The film was good, {number} times."}
                assert await post(route, body) == 200

    await asyncio.gather(*(client() for _ in range(CLIENTS)))


def cpu_seconds(pid):
    """Of the main thread, and of the whole process."""
    process = psutil.Process(pid)
    [main] = [thread for thread in process.threads() if thread.id == pid]
    return main.user_time + main.system_time, sum(process.cpu_times()[:2])


def measure(server, case, count):
    asyncio.run(send(server.port, case, 2 * CLIENTS))
    before = cpu_seconds(server.pid)
    asyncio.run(send(server.port, case, count))
    after = cpu_seconds(server.pid)
    return [1e3 * (end - start) / count for start, end in zip(before, after, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("--against", type=Path, help="a checkout of another release")
    options = parser.parse_args()
    tiny = tiny_models()
    names = {CASES[case][1] for case in options.cases} & tiny.keys()
    flags = ["--no-worker", *(f"--model={name}={tiny[name]}" for name in names)]
    rows = []
    for source in filter(None, [Path(__file__).parents[1], options.against]):
        os.environ["PYTHONPATH"] = f"{source}/service{os.pathsep}{source}/models"
        with serve(*flags) as server:
            for case in options.cases:
                rows.append([case, source, *measure(server, case, options.requests)])
    header = ["Requests", "Source", "Event loop, ms", "All threads, ms"]
    table(header, sorted(rows), "CPU time for each request")


if __name__ == "__main__":
    main()
