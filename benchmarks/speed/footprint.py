"""Start-up time, memory, and how both behave as the load grows."""

import tempfile
import time
from functools import partial
from pathlib import Path

import torch

from benchmarks.harness import alternate, serve, table
from benchmarks.peers.environments import python
from benchmarks.peers.processes import Runtime, folder_of, infinity
from benchmarks.speed.serving import ask_infinity
from benchmarks.speed.work import Caller, peak_megabytes, sentences
from headwater.settings import MIB, Settings
from headwater.storage import hub
from headwater.storage.store import Storage
from headwater_models.classifier.description import BaseVersion, Description
from headwater_models.classifier.inference.head import Dense, Head

CPU = {"HEADWATER_DEVICE": "cpu"}


def startup(_rounds):
    """Seconds from the command to a first answer, and peak memory after 256 sentences."""
    texts, rows = sentences()[:256], []
    folder_of("sentiment"), python("infinity")  # downloads and installs are not timed
    for precision in ("auto", "int8"):
        began = time.perf_counter()
        with serve("--no-worker", f"--precision={precision}", env=CPU) as server:
            caller = Caller(server)
            caller.classify(texts[0])
            seconds = time.perf_counter() - began
            caller.classify(texts)
            name = f"Headwater, `--precision {precision}` ({caller.precision})"
            rows.append([name, seconds, peak_megabytes(server.pid)])

    began = time.perf_counter()
    with infinity() as server:
        ask_infinity(Caller(server), texts[0])
        seconds = time.perf_counter() - began
        Caller(server).post("/classify", model="sentiment", input=texts)
        rows.append(["Infinity", seconds, peak_megabytes(server.pid)])

    for engine, precision in [
        ("openvino", "fp32"),
        ("onnxruntime", "fp32"),
        ("onnxruntime", "int8"),
    ]:
        with Runtime(engine, precision, "sentiment") as peer:
            began = time.perf_counter()
            peer(texts[:1])
            seconds = time.perf_counter() - began
            peer(texts)
            rows.append(
                [f"{peer.name}, already exported, no server", seconds, peak_megabytes(peer.pid)]
            )
    table(["System", "First answer, s", "Peak MiB"], rows, "Start-up and memory with DistilBERT")
    return []


def memory(_rounds):
    """`sentiment` with `gpt2`; every length in turn; and 100 heads on one encoder."""
    with serve(env=CPU) as server:
        caller = Caller(server)
        caller.classify(sentences()[:128])
        caller.post("/v1/score", inputs=sentences()[:32])
        worker = server.worker().memory_info().rss / MIB
        rows = [
            ["`sentiment` and `gpt2`: the API at its peak", peak_megabytes(server.pid)],
            ["The same, now, with the idle worker", server.memory() / MIB + worker],
        ]

    with serve("--no-worker", env=CPU) as server:
        caller, held = Caller(server), []
        for _ in range(2):
            for words in range(255):
                caller.post("/v1/embeddings", input="a" + " a" * max(words - 1, 0))
            held.append(server.memory() / MIB)
    rows += [
        ["MiniLM, after a text of every length up to its 256", held[0]],
        ["Growth from doing that again", held[1] - held[0]],
        ["100 frozen heads of 77 labels, beyond one", _with_heads(100) - _with_heads(1)],
    ]
    table(["Server", "MiB"], [[name, round(mib)] for name, mib in rows], "Memory")
    return []


def _with_heads(count):
    minilm = hub.BUILT_INS["minilm"]
    base = BaseVersion(name="minilm", version=1, source=minilm.source, revision=minilm.revision)
    labels = tuple(f"intent-{at}" for at in range(77))
    with tempfile.TemporaryDirectory() as data_dir:
        storage = Storage(Settings(data_dir=data_dir, database_url=None, store_url=None))
        for at in range(count):
            with tempfile.TemporaryDirectory() as name:
                Description(task="single_label", labels=labels, encoder=base).write(Path(name))
                Head((Dense(torch.randn(77, 384), torch.zeros(77)),), True).write(Path(name))
                storage.registry.publish(f"head-{at}", "classifier", Path(name), {}, promote=True)
        storage.close()
        with serve("--no-worker", data_dir=data_dir, env=CPU) as server:
            caller = Caller(server)
            for at in range(100):
                caller.classify(sentences()[at], f"head-{at % count}")
            return server.memory() / MIB


def tenfold(rounds):
    """The cost of a text in a request of 100 and in one of 1,000."""
    few = sentences("train")[:100]
    with serve("--no-worker", env=CPU) as server:
        classify = Caller(server).classify
        classify(few)
        sides = {count: partial(classify, few * (count // 100)) for count in (100, 1000)}
        seconds = alternate(sides, max(rounds - 1, 1), warm_ups=0)
    rows = [[count, seconds[count], seconds[count] / count * 1000] for count in sides]
    table(["Inputs", "Seconds", "ms an input"], rows, "Ten times the load")
    return []
