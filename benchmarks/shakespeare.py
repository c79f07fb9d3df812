"""Bits per byte of all four kinds of language model, on the last 5% of tiny Shakespeare.

python -m benchmarks.shakespeare [METHOD]...

Every option is the default. The text was compiled by Andrej Karpathy (MIT licence).
"""

import sys
import time

from benchmarks.harness import SHARED, serve, table
from tests.support.calls import finish, ok, upload

METHODS = ["ngram", "lstm", "scratch", "finetune"]
HEADER = ["Method", "Bits per byte", "Perplexity", "Vocabulary", "Parameters", "Epochs", "Seconds"]


def train(client, dataset, method):
    began = time.monotonic()
    request = {"name": method, "dataset": dataset, "method": method}
    job = finish(client, client.post("/v1/language-models", json=request), seconds=7200)
    seconds = time.monotonic() - began
    if job["status"] != "succeeded":
        sys.exit(f"{method}: {job['error']}")
    report = ok(client.get(f"/v1/models/{method}/report"))
    metrics = report["metrics"]
    print(f"{method}: {metrics}\n{report['history']}", file=sys.stderr, flush=True)
    return [
        f"{method} ({report['base']['name']})" if report["base"] else method,
        f"{metrics['bits_per_byte']:.3f}",
        metrics["perplexity"],
        f"{report['vocabulary_size']:,}",
        f"{report['parameters']:,}",
        report["options"].get("epochs", ""),
        round(seconds),
    ]


def main(methods):
    with serve() as server, server.client() as client:
        dataset = upload(client, SHARED / "data/text/shakespeare.txt")
        rows = [train(client, dataset, method) for method in methods]
    table(HEADER, rows, "Language models on Shakespeare")
    print("\nPerplexity is for each token, so only bits per byte compare across vocabularies.")


if __name__ == "__main__":
    main(sys.argv[1:] or METHODS)
