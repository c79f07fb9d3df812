"""Memory with one API process and with several, before and after they load MiniLM and GPT-2.

The proportional set size divides each page among the processes that map it. Linux only.
"""

import argparse
import asyncio

import psutil

from benchmarks.connection import connect
from benchmarks.harness import serve, table

REQUESTS = {"embeddings": {"input": "A warm film."}, "next-token": {"prompt": "The film was"}}


async def load_models(port, processes):
    for _ in range(processes):  # connections go to the processes in turn
        async with connect(port) as post:
            for route, body in REQUESTS.items():
                assert await post(route, body) == 200


def megabytes(server):
    family = [psutil.Process(server.pid), *server.children()]
    return sum(process.memory_full_info().pss for process in family) // 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[1, 2, 4])
    rows = []
    for count in parser.parse_args().counts:
        with serve("--no-worker", f"--api-processes={count}") as server:
            before = megabytes(server)
            asyncio.run(load_models(server.port, count))
            rows.append([count, before, after := megabytes(server), after - before])
    header = ["Processes", "Before, MB", "After, MB", "Growth, MB"]
    table(header, rows, "Proportional set size")


if __name__ == "__main__":
    main()
