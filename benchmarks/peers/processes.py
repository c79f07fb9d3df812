"""The peers, started and spoken to from the benchmarks' own environment."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from types import MappingProxyType

import httpx
import numpy as np

from benchmarks.peers import tuning
from benchmarks.peers.environments import HOME, ROOT, python
from headwater.settings import Settings
from headwater.storage import hub
from tests.support.server import Process, until

THREADS = Settings().threads
"""Every side gets as many as Headwater takes."""


def folder_of(model):
    built_in = hub.BUILT_INS[model]
    return hub.fetch(built_in.source, built_in.revision, offline=False)


class Runtime:
    """OpenVINO or ONNX Runtime, holding one of the built-in models."""

    NAMES = MappingProxyType({"openvino": "OpenVINO", "onnxruntime": "ONNX Runtime"})

    def __init__(self, engine, precision, model):
        exported, interpreter = HOME / "models" / model, python("runtimes")
        if not (exported / "tokenizer.json").exists():
            task = "classify" if hub.BUILT_INS[model].kind == "classifier" else "embed"
            command = [
                interpreter,
                "-m",
                "benchmarks.peers.export",
                folder_of(model),
                task,
                exported,
            ]
            subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
        self.name = f"{self.NAMES[engine]} {precision}"
        self.options = {"budget": 512, "streams": 1}
        self._engine, self._model = engine, model
        arguments = [engine, precision, exported, str(THREADS)]
        self._process = subprocess.Popen(
            [interpreter, "-m", "benchmarks.peers.runtime", *arguments],
            cwd=ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.pid = self._process.pid

    def __call__(self, texts):
        print(json.dumps({"texts": texts, **self.options}), file=self._process.stdin, flush=True)
        outputs = bytes.fromhex(self._process.stdout.readline())
        return np.frombuffer(outputs, np.float32).reshape(len(texts), -1)

    def tune(self, texts, budgets=(256, 512, 1024)):
        """Keep the streams and the batch size that are fastest on these texts."""
        streams = {1, THREADS} if self._engine == "openvino" else {1}

        def seconds(options):
            self.options = options
            self(texts[:4])
            began = time.perf_counter()
            self(texts)
            return time.perf_counter() - began

        settings = [{"streams": count, "budget": size} for count in streams for size in budgets]
        self.options = tuning.best(f"{self.name} {self._model} {budgets}", settings, seconds)
        return self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()


@contextmanager
def serving(command, env):
    """A peer's server on a free port of the loopback address, once it answers /health."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with Process([*command, "--host", "127.0.0.1", "--port", port], env) as server:
        server.port = port
        client = httpx.Client(base_url=f"http://127.0.0.1:{port}")

        def healthy():
            assert server.process.poll() is None, server.log
            with suppress(httpx.TransportError):
                return client.get("/health").is_success

        with client:
            until(healthy, 300, pause=0.2)
        yield server


def infinity(*flags):
    """An Infinity server with the `sentiment` model."""
    command = [
        *(python("infinity").with_name("infinity_emb"), "v2"),
        *("--model-id", folder_of("sentiment"), "--served-model-name", "sentiment"),
        *("--engine", "torch", "--device", "cpu", "--no-bettertransformer"),
        # Its warm-up only times itself, and would count against its start-up.
        *("--no-model-warmup", "--log-level", "warning", *flags),
    ]
    private = {"DO_NOT_TRACK": 1, "INFINITY_ANONYMOUS_USAGE_STATS": 0, "HF_HUB_OFFLINE": 1}
    own = {"INFINITY_HOME": HOME / "infinity" / "home", "OMP_NUM_THREADS": THREADS}
    return serving(command, private | own)
