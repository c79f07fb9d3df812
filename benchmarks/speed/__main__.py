"""Measure Headwater's speed and memory beside its peers, and print Markdown.

With no row named, all are run and .cache/performance.svg is drawn. The row `chart` draws it from
the ratios that each row last gave. Peers are installed under .cache/peers on first use.
For a quick look, name one row and add `--rounds 1 --reuse-tuning`.
"""

import argparse
from functools import partial

import torch

from benchmarks.peers import tuning
from benchmarks.peers.processes import THREADS
from benchmarks.speed import bulk, chart, footprint, language, limit, quantized, results, serving

ROWS = {
    "limit": limit.limit,
    "pipeline": bulk.pipeline,
    "fp32": partial(bulk.against, "fp32", "openvino"),
    "bf16": partial(bulk.against, "bf16", "openvino"),
    "int8": partial(bulk.against, "int8", "onnxruntime"),
    "long": partial(bulk.long, "openvino"),
    "long-onnx": partial(bulk.long, "onnxruntime"),
    "embeddings": partial(bulk.embeddings, "openvino"),
    "embeddings-onnx": partial(bulk.embeddings, "onnxruntime"),
    "serving": serving.serving,
    "gpt2": language.gpt2,
    "gpt2-int8": partial(quantized.generating, "GPT-2"),
    "smollm2-int8": partial(quantized.generating, "SmolLM2"),
    "startup": footprint.startup,
    "memory": footprint.memory,
    "tenfold": footprint.tenfold,
}


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("rows", nargs="*", help=", ".join([*ROWS, "chart"]))
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 10), metavar="1..9")
    parser.add_argument(
        "--reuse-tuning", action="store_true", help="give each peer the settings last found best"
    )
    arguments = parser.parse_args()
    tuning.reuse = arguments.reuse_tuning
    rows = arguments.rows or [*ROWS, "chart"]
    if unknown := set(rows) - {*ROWS, "chart"}:
        parser.error(f"there is no row {', '.join(sorted(unknown))}")

    torch.set_num_threads(THREADS)
    measured = []
    try:
        for row in (row for row in rows if row in ROWS):
            ratios = ROWS[row](arguments.rounds)
            results.keep(row, ratios)
            measured += ratios
    finally:
        if measured:
            results.show(measured)
    if "chart" in rows:
        chart.draw([ratio for row in ROWS for ratio in results.kept().get(row, [])])


if __name__ == "__main__":
    main()
