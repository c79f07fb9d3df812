"""Fine-tuning MiniLM on small sets, by the size of a batch.

    python -m benchmarks.batch_size SET ... [--rows 1500] [--sizes 32 16] [--seeds 0 1 2]

Only training files are read, so this is the place to choose the default.
"""

import argparse
from functools import partial

import numpy as np

from benchmarks import pairs
from benchmarks.harness import table


def single(name):
    return [(text, None, label) for text, label in pairs.shuffled(name)["text", "label"].rows()]


SETS = pairs.SETS | {name: partial(single, name) for name in ("sst2", "subj", "banking77")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", choices=SETS)
    parser.add_argument("--rows", type=int, default=1500, help="to train on, at most")
    parser.add_argument("--sizes", nargs="+", type=int, default=[32, 16])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments, results = parser.parse_args(), []
    for name in arguments.sets:
        rows = SETS[name]()[: pairs.HELD_OUT + arguments.rows]
        for size in arguments.sizes:
            runs = [
                pairs.brier_and_accuracy(rows, pairs.finetune(rows, seed=seed, batch_size=size))
                for seed in arguments.seeds
            ]
            means = [f"{mean:.4f}" for mean in np.mean(runs, axis=0)]
            results.append([name, len(rows) - pairs.HELD_OUT, size, *means])
            print(*results[-1], flush=True)
    header = ["Set", "Rows", "Batch", "Brier", "Accuracy"]
    table(header, results, f"{pairs.HELD_OUT} held-out rows")


if __name__ == "__main__":
    main()
