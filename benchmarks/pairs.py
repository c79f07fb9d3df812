"""Fine-tuning on pairs with and without the token-overlap loss, and a `Trainer`.

    python -m benchmarks.pairs [SET ...] [--sides without with trainer] [--seeds 0]

Only training files are read, so this is the place to choose a recipe for pairs. `intents` and
`unrelated` are made here, to see whether that loss does harm where it is of little or no use.
"""

import argparse
import random
from functools import partial
from unittest.mock import patch

import numpy as np
import polars as pl
import torch
from sklearn.metrics import accuracy_score, roc_auc_score

from benchmarks import accuracy
from benchmarks.harness import table
from benchmarks.trainer import Peer, minilm
from headwater_models.classifier.data.examples import Examples
from headwater_models.classifier.data.splits import Split
from headwater_models.classifier.inference.encoder import Encoder
from headwater_models.classifier.objective import calibrated_losses
from headwater_models.classifier.options import Options
from headwater_models.classifier.recipes import tuned
from headwater_models.classifier.recipes.problem import Problem
from headwater_models.supervision import Unsupervised

HELD_OUT = 900


def shuffled(name):
    return accuracy.SETS[name].read("train.csv").sample(fraction=1, shuffle=True, seed=7)


def mrpc():
    return shuffled("mrpc").select("text", "text_pair", "label").rows()


def intents():
    """Is this the query's intent? Half are, and the rest share a word with it if any does."""
    rows, chance = shuffled("banking77"), random.Random(0)
    names = [name.split("_") for name in rows["label"].unique().sort()]
    pairs = []
    for at, (text, label) in enumerate(rows.select("text", "label").head(2400).rows()):
        right = label.split("_")
        wrong = [name for name in names if name != right]
        near = [name for name in wrong if set(name) & set(right)] or wrong
        pairs.append((text, " ".join(right if at % 2 else chance.choice(near)), str(at % 2)))
    return pairs


def unrelated():
    """The sentiment of the first text. The second is the start of another review."""
    rows = shuffled("sst2")
    others = [" ".join(text.split()[:8]) for text in rows["text"].tail(2400)]
    return list(zip(rows["text"].head(2400), others, rows["label"].head(2400), strict=True))


SETS = {made.__name__: made for made in (mrpc, intents, unrelated)}


def finetune(pairs, **chosen):
    """The logits of the held-out rows."""
    rows = list(range(len(pairs)))
    examples = Examples("single_label", [p[:2] for p in pairs], [p[2:] for p in pairs], rows)
    options = Options(method="finetune", early_stopping=False, **chosen)
    problem = Problem(examples, Split(rows[HELD_OUT:], rows[:HELD_OUT], [], []), options)
    kept, _ = tuned.fit_transformer(problem, Encoder.load(minilm()), Unsupervised(), print)
    return kept.held_out.outputs


def ours(pairs, seed, overlap):
    with patch.object(tuned, "learns_overlap", return_value=overlap):
        return finetune(pairs, seed=seed)


def trainer(pairs, seed):
    rows = pl.DataFrame(pairs, schema=["text", "text_pair", "label"], orient="row")
    peer = Peer(rows[HELD_OUT:], seed)
    peer.trainer.train()
    return torch.tensor(peer.trainer.predict(peer.encode(rows[:HELD_OUT])).predictions)


SIDES = {
    "without": partial(ours, overlap=False),
    "with": partial(ours, overlap=True),
    "trainer": trainer,
}


def truth(pairs):
    return np.unique([label for *_, label in pairs], return_inverse=True)[1][:HELD_OUT]


def brier_and_accuracy(pairs, logits):
    right = truth(pairs)
    losses = calibrated_losses("single_label", logits, torch.eye(logits.shape[1])[right])
    return float(losses.mean()), accuracy_score(right, logits.argmax(1))


def scores(pairs, logits):
    auc = roc_auc_score(truth(pairs), logits[:, 1] - logits[:, 0])
    return *brier_and_accuracy(pairs, logits), auc


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", metavar="SET", help=", ".join(SETS))
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    arguments, rows = parser.parse_args(), []
    for name in arguments.sets or SETS:
        pairs = SETS[name]()
        for side in arguments.sides:
            runs = [scores(pairs, SIDES[side](pairs, seed)) for seed in arguments.seeds]
            rows.append([name, side, *(f"{mean:.4f}" for mean in np.mean(runs, axis=0))])
            print(*rows[-1], flush=True)
    table(["Set", "Side", "Brier", "Accuracy", "AUC"], rows, f"{HELD_OUT} held-out pairs")


if __name__ == "__main__":
    main()
