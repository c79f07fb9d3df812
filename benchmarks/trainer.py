"""Fine-tuning MiniLM against a plain transformers `Trainer`, which needs `accelerate`.

    python -m benchmarks.trainer speed [--rows 1024] [--rounds 3]
    python -m benchmarks.trainer mrpc goemotions [--seeds 0 1 2]

For accuracy the Trainer has its default arguments: 3 epochs, batches of 8, a rate of 5e-5. For
speed both sides take the same SST-2 sentences in batches of 32, at which the Trainer is faster.
"""

import argparse
import statistics
import tempfile
from functools import partial

import torch
import transformers

from benchmarks import accuracy
from benchmarks.harness import alternate, table
from headwater.storage import hub
from headwater_models.classifier.inference.encoder import Encoder
from headwater_models.classifier.recipes.tasks import TaskSetup, TuningTask
from headwater_models.classifier.recipes.trainable_head import Shape, TrainableHead
from headwater_models.supervision import Unsupervised
from headwater_models.training.plan import Plan
from headwater_models.training.train import train
from headwater_models.transformer.hardware import has_bf16


def minilm():
    base = hub.BUILT_INS["minilm"]
    return hub.fetch(base.source, base.revision, offline=False)


class Peer:
    """The recipe of transformers' own text-classification guide."""

    def __init__(self, rows, seed=0, **arguments):
        self.several = "labels" in rows.columns
        names = rows["labels"].str.split("|").explode() if self.several else rows["label"]
        self.labels = names.unique().sort().to_list()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(minilm())
        self.scratch = tempfile.TemporaryDirectory()
        transformers.set_seed(seed)
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            minilm(),
            num_labels=len(self.labels),
            problem_type="multi_label_classification" if self.several else None,
        )
        quiet = {"save_strategy": "no", "logging_strategy": "no", "disable_tqdm": True}
        self.trainer = transformers.Trainer(
            model,
            transformers.TrainingArguments(self.scratch.name, seed=seed, **quiet, **arguments),
            train_dataset=self.encode(rows),
            processing_class=self.tokenizer,
        )
        self.trainer.remove_callback(transformers.PrinterCallback)

    def encode(self, rows):
        def target(row):
            if self.several:
                return [float(label in row["labels"].split("|")) for label in self.labels]
            return self.labels.index(row["label"])

        return [
            {**self.tokenizer(row["text"], row.get("text_pair"), truncation=True)}
            | {"labels": target(row)}
            for row in rows.to_dicts()
        ]

    def answers(self, rows):
        return [
            {
                "label": self.labels[logits.argmax()],
                "labels": [label for label, on in zip(self.labels, logits > 0, strict=True) if on],
            }
            for logits in self.trainer.predict(self.encode(rows)).predictions
        ]


def speed(count, rounds):
    rows = accuracy.SETS["sst2"].read("train.csv").sample(count, seed=0)
    peer = Peer(rows, num_train_epochs=1, per_device_train_batch_size=32)
    encoder, shape = Encoder.load(minilm()), Shape(384, 2, None, normalize=True)
    targets = torch.eye(2)[(rows["label"] == "positive").cast(int).to_list()]
    task = TuningTask(
        TaskSetup("single_label", shape, list(range(count)), [], 8e-5),
        {"targets": targets, "weights": torch.ones(count)},
        encoder.windows([(text, None) for text in rows["text"]]),
        encoder.folder,
        encoder.pooling,
        TrainableHead(shape).state_dict(),
    )
    ours = partial(train, lambda: task, Plan(epochs=1, evaluations=1), Unsupervised())
    seconds = alternate({"Trainer": peer.trainer.train, "Headwater": ours}, rounds)
    precisions = {"Trainer": "fp32", "Headwater": "bf16" if has_bf16(task.device.type) else "fp32"}
    table(
        ["Side", "Precision", "Examples/s", "Ratio"],
        [
            [side, precisions[side], count / s, seconds["Trainer"] / s]
            for side, s in seconds.items()
        ],
        f"One epoch of MiniLM on {count:,} SST-2 sentences",
    )


def quality(name, seeds):
    trial = accuracy.SETS[name]
    test, ours, theirs = trial.read(trial.test), [], []
    for seed in seeds:
        ours.append(accuracy.run(name, seed)[1])
        peer = Peer(trial.training_rows(seed), seed)
        seconds = peer.trainer.train().metrics["train_runtime"]
        metric, value = accuracy.score(peer.answers(test), test)
        print(
            f"{name}, seed {seed}: {metric} {value:.4f} by Trainer in {seconds:.0f} s", flush=True
        )
        theirs.append(value)
    means = [f"{statistics.fmean(side):.4f}" for side in (ours, theirs)]
    table(["Set", "Metric", "Headwater", "Trainer"], [[name, metric, *means]], "Against a Trainer")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["speed", "mrpc", "goemotions"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--rows", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    for part in arguments.parts:
        if part == "speed":
            speed(arguments.rows, arguments.rounds)
        else:
            quality(part, arguments.seeds)


if __name__ == "__main__":
    main()
