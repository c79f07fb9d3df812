"""Reranking in fp32: ours over HTTP, and sentence-transformers in process at its best batch size.

python -m benchmarks.rerank
"""

from functools import partial

import numpy as np
import torch
from sentence_transformers import CrossEncoder

from benchmarks.harness import SHARED, alternate, serve, table
from headwater.storage import hub

SOURCE = "cross-encoder/ms-marco-MiniLM-L6-v2"
QUERY = "where does the european lobster live"
BATCH_SIZES = (8, 32)


def main():
    lines = (SHARED / "data/text/wikitext2-valid.txt").read_text().splitlines()
    passages = [line.strip() for line in lines if 20 < len(line.split()) < 120][:100]
    folder = hub.fetch(SOURCE, None, offline=False)
    peer = CrossEncoder(str(folder), activation_fn=torch.nn.Sigmoid(), device="cpu")
    flags = ["--no-worker", "--precision=fp32", f"--model=reranker={folder}"]
    with serve(*flags) as server, server.client() as client:

        def ours():
            body = {"model": "reranker", "query": QUERY, "documents": passages}
            results = client.post("/v1/rerank", json=body).raise_for_status().json()["results"]
            return [one["relevance_score"] for one in sorted(results, key=lambda r: r["index"])]

        def theirs(size):
            return peer.predict([(QUERY, text) for text in passages], batch_size=size)

        difference = np.abs(ours() - theirs(32)).max()
        sides = {"ours": ours} | {size: partial(theirs, size) for size in BATCH_SIZES}
        seconds = alternate(sides, rounds=3, warm_ups=0)
    rows = [
        [
            size,
            *(len(passages) / seconds[side] for side in ("ours", size)),
            seconds[size] / seconds["ours"],
        ]
        for size in BATCH_SIZES
    ]
    title = f"100 passages of 20 to 120 words; scores within {difference:.1g}"
    table(["Peer's batch size", "Ours, pairs/s", "Theirs", "Ratio"], rows, title)


if __name__ == "__main__":
    main()
