"""The texts that every side is given, and a client light enough not to be what is measured."""

import base64
import csv
import http.client
from functools import cache
from pathlib import Path

import numpy as np
import orjson
from tokenizers import Tokenizer

from benchmarks.harness import SHARED
from benchmarks.peers.processes import folder_of


@cache
def sentences(split="dev"):
    with (SHARED / "data/text/sst2" / f"{split}.csv").open(encoding="utf-8") as file:
        return [row["text"] for row in csv.DictReader(file)]


@cache
def word_pieces():
    """DistilBERT's vocabulary, which MiniLM shares."""
    tokenizer = Tokenizer.from_file(str(folder_of("minilm") / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def long_texts(count):
    """Passages whose lengths are spread evenly from 256 to 512 tokens."""
    texts = []
    for at, length in enumerate(np.linspace(254, 510, count).astype(int)):
        passage = " ".join(sentences("train")[at * 60 : at * 60 + 60])
        texts.append(passage[: word_pieces().encode(passage).offsets[length][1]])
    return texts


class Caller:
    """One kept-alive connection."""

    def __init__(self, server):
        self._connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=600)

    def post(self, path, **body):
        for last_try in (False, True):  # a server closes a connection that has been idle
            try:
                headers = {"Content-Type": "application/json"}
                self._connection.request("POST", path, orjson.dumps(body), headers)
                response = self._connection.getresponse()
                break
            except ConnectionError:
                self._connection.close()
                if last_try:
                    raise
        content = response.read()
        assert response.status == 200, content
        return orjson.loads(content)

    def classify(self, texts, model="sentiment"):
        reply = self.post("/v1/classify", model=model, inputs=texts)
        self.precision = reply["precision"]
        return np.array([list(result["probs"].values()) for result in reply["results"]])

    def embed(self, texts):
        rows = self.post("/v1/embeddings", model="minilm", input=texts, encoding_format="base64")
        return np.array(
            [np.frombuffer(base64.b64decode(r["embedding"]), "<f4") for r in rows["data"]]
        )


def peak_megabytes(pid):
    """The most that a process has held in memory. Linux only."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024
