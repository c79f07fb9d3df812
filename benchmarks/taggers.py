"""A tagger with default options against transformers' `Trainer`, on CoNLL files.

    python -m benchmarks.taggers [headwater] [trainer] [--data FOLDER] [--sentences 1000]

The folder holds train.conll, dev.conll and test.conll, and is WNUT-17 by default. Both sides start
from MiniLM and are given train.conll alone. The Trainer follows transformers' run_ner.py, with its
default arguments: 3 epochs, batches of 8, a rate of 5e-5. Headwater is sent each sentence as one
text, and a span that is not on whole tokens counts as wrong.

Times are CPU seconds, so set OMP_NUM_THREADS and HEADWATER_THREADS to 1. The Trainer's is of its
`train` call alone. Headwater's is of the server and worker, from the request to the live version.
"""

import argparse
import random
import re
import tempfile
import time
from pathlib import Path

import psutil
import transformers
from seqeval.metrics.sequence_labeling import get_entities

from benchmarks.harness import SHARED, serve, table
from benchmarks.trainer import minilm
from tests.support.calls import ok, upload
from tests.support.server import until

IGNORED = -100


def read(file):
    """Each sentence's words and tags."""
    blocks = re.split(r"\n\s*\n", file.read_text(encoding="utf-8").strip())
    rows = ([line.split() for line in block.split("\n")] for block in blocks)
    return [([cells[0] for cells in lines], [cells[-1] for cells in lines]) for lines in rows]


def trainer(training, parts, seed):
    """CPU seconds of training, and for each part each sentence's (label, first word, last word)."""
    names = sorted({tag for _, tags in training for tag in tags})
    tokenizer = transformers.AutoTokenizer.from_pretrained(minilm())

    def encode(words, tags):
        tokens = tokenizer(words, is_split_into_words=True, truncation=True)
        owners = tokens.word_ids()
        labels = [
            IGNORED if word in (None, before) else names.index(tags[word])
            for word, before in zip(owners, [None, *owners], strict=False)
        ]
        return {**tokens, "labels": labels}, owners

    transformers.set_seed(seed)
    model = transformers.AutoModelForTokenClassification.from_pretrained(
        minilm(), num_labels=len(names)
    )
    with tempfile.TemporaryDirectory() as scratch:
        quiet = {"save_strategy": "no", "logging_strategy": "no", "disable_tqdm": True}
        peer = transformers.Trainer(
            model,
            transformers.TrainingArguments(scratch, seed=seed, **quiet),
            train_dataset=[encode(*sentence)[0] for sentence in training],
            data_collator=transformers.DataCollatorForTokenClassification(tokenizer),
        )
        peer.remove_callback(transformers.PrinterCallback)
        began = time.process_time()
        peer.train()
        seconds = time.process_time() - began

        def tagged(sentences):
            encoded = [encode(words, ["O"] * len(words)) for words, _ in sentences]
            best = peer.predict([row for row, _ in encoded]).predictions.argmax(-1)
            return [
                [names[row[owners.index(at)]] if at in owners else "O" for at in range(len(words))]
                for (words, _), (_, owners), row in zip(sentences, encoded, best, strict=True)
            ]

        return seconds, [list(map(get_entities, tagged(part))) for part in parts]


def headwater(training, parts, seed):
    """As `trainer`."""
    lines = ("".join(map("{}\t{}\n".format, words, tags)) for words, tags in training)
    with serve() as server, server.client() as client:

        def cpu_seconds():
            return sum(
                sum(p.cpu_times()[:2]) for p in [psutil.Process(server.pid), *server.children()]
            )

        def entities(sentences):
            texts = [" ".join(words) for words, _ in sentences]
            results = ok(client.post("/v1/tag", json={"model": "tagger", "inputs": texts}))[
                "results"
            ]
            return [
                [on_words(text, span) for span in result["spans"]]
                for text, result in zip(texts, results, strict=True)
            ]

        body = {"name": "tagger", "dataset": upload(client, "\n".join(lines)), "seed": seed}
        began = cpu_seconds()
        path = f"/v1/jobs/{ok(client.post('/v1/taggers', json=body), 202)['id']}"
        # Asked seldom, since answering takes the server's CPU time too.
        until(lambda: ok(client.get(path))["finished"], seconds=86_400, pause=3)
        assert ok(client.get(path))["status"] == "succeeded", ok(client.get(path))["error"]
        return cpu_seconds() - began, list(map(entities, parts))


def on_words(text, span):
    start, end = span["start"], span["end"]
    whole = f" {text}"[start] == f"{text} "[end] == " "
    return span["label"], text.count(" ", 0, start) if whole else -end, text.count(" ", 0, end)


def f1(sentences, answers):
    true = {(at, span) for at, (_, tags) in enumerate(sentences) for span in get_entities(tags)}
    given = {(at, span) for at, spans in enumerate(answers) for span in spans}
    return 2 * len(true & given) / (len(true) + len(given))


SIDES = {"headwater": headwater, "trainer": trainer}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sides", nargs="*", metavar="SIDE", help=", ".join(SIDES))
    parser.add_argument("--data", type=Path, default=SHARED / "data/text/wnut17")
    parser.add_argument("--sentences", type=int, help="train on a sample of this many")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    training, *parts = (read(arguments.data / f"{name}.conll") for name in ("train", "dev", "test"))
    if arguments.sentences:
        training = random.Random(arguments.seed).sample(training, arguments.sentences)
    rows = []
    for side in arguments.sides or SIDES:
        seconds, answers = SIDES[side](training, parts, arguments.seed)
        scores = map(f1, parts, answers)
        rows.append([side, *(f"{100 * score:.1f}" for score in scores), seconds])
    title = f"Taggers from {len(training):,} sentences of {arguments.data.name}"
    table(["Side", "Dev F1", "Test F1", "CPU seconds"], rows, title)


if __name__ == "__main__":
    main()
