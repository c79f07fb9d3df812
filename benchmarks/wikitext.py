"""GPT-2's perplexity on WikiText-2, a megabyte in one request, and the server's state meanwhile."""

import math
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import SHARED, serve, table
from tests.support.calls import ok

MB = 1e6


def main():
    text = (SHARED / "data/text/wikitext2-valid.txt").read_text(encoding="utf-8")
    body = {"inputs": text, "bos": False, "stride": 1024}
    with serve("--no-worker") as server, server.client(timeout=None) as client:

        def short(number):
            began = time.perf_counter()
            ok(client.post("/v1/next-token", json={"prompt": f"{number} bottles of beer on the"}))
            return time.perf_counter() - began

        def watch_memory():
            peak = 0
            while not finished.wait(0.02):
                peak = max(peak, server.memory())
            return peak

        idle = statistics.median(short(-number) for number in range(1, 10))
        loaded, finished, waits = server.memory(), threading.Event(), []
        with ThreadPoolExecutor() as threads:
            peak = threads.submit(watch_memory)
            began = time.perf_counter()
            scoring = threads.submit(client.post, "/v1/score", json=body)
            scoring.add_done_callback(lambda _: finished.set())
            while not finished.wait(2):
                waits.append(short(len(waits)))
            seconds = time.perf_counter() - began
    [result] = ok(scoring.result())["results"]
    # The published figure leaves each window's first token out, where Headwater scores it.
    inner = [token["logprob"] for at, token in enumerate(result["tokens"]) if at % 1024]
    table(
        ["Figure", "Headwater", "Expected"],
        [
            ["Perplexity", f"{result['perplexity']:.4f}", ""],
            [
                "Without each window's first token",
                f"{math.exp(-statistics.fmean(inner)):.4f}",
                "31.04",
            ],
            ["Tokens", f"{len(result['tokens']):,}", "251,048"],
            ["Tokens a second", len(result["tokens"]) / seconds, ""],
            ["Reply, MB", len(scoring.result().content) / MB, ""],
            ["Peak memory beyond the loaded model, MB", (peak.result() - loaded) / MB, "< 1,000"],
            ["A short request alone, median s", idle, ""],
            ["A short request meanwhile, median s", statistics.median(waits), ""],
            ["A short request meanwhile, longest s", max(waits), ""],
        ],
        f"GPT-2 on WikiText-2 (valid): {len(text.encode()) / MB:.2f} MB, window and stride 1,024",
    )


if __name__ == "__main__":
    main()
