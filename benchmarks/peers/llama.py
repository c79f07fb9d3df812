"""llama.cpp with Q8_0 weights. Its programs must be on the PATH. To install them:

micromamba create -p FOLDER -c conda-forge 'llama.cpp=*=cpu*'
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.peers import tuning
from benchmarks.peers.environments import HOME, ROOT, python
from benchmarks.peers.processes import THREADS, serving


class Llama:
    def __init__(self, name, folder):
        self._file = HOME / "models" / f"{name}-q8_0.gguf"
        if not self._file.exists():
            self._file.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=HOME) as scratch:
                exact, rounded = Path(scratch, "f32.gguf"), Path(scratch, "q8_0.gguf")
                _convert("export", folder, exact)
                _run("llama-quantize", exact, rounded, "Q8_0")
                rounded.rename(self._file)
        self._flash = tuning.best(f"llama.cpp {name}", [0, 1], lambda one: 1 / self._bench(one))

    def server(self):
        options = ["--threads", THREADS, "--flash-attn", self._flash, "--ctx-size", 1024]
        return serving(["llama-server", "--model", self._file, "--parallel", 1, *options], {})

    def bare_rate(self):
        """Tokens a second with no server, prompt or sampling, as llama-bench measures it."""
        return self._bench(self._flash)

    def logits(self, text):
        """The text's ids, and the logits after each."""
        with tempfile.TemporaryDirectory() as scratch:
            written, arrays = Path(scratch, "results.gguf"), Path(scratch, "results.npz")
            # Larger batches may go to BLAS in fp32, which is not what generating computes.
            options = ["--ubatch-size", 16, "--threads", THREADS, "--flash-attn", self._flash]
            _run("llama-results", "-m", self._file, "-o", written, "-p", text, *options)
            _convert("results", written, arrays)
            with np.load(arrays) as found:
                ids = found["tokens"].tolist()
                # The file gives the two dimensions in the wrong order.
                return ids, found["logits"].reshape(len(ids), -1)

    def _bench(self, flash):
        options = ["-t", THREADS, "-fa", flash, "-p", 0, "-n", 48, "-r", 3, "-o", "json"]
        [result] = json.loads(_run("llama-bench", "-m", self._file, *options))
        return float(np.median(result["samples_ts"]))


def _convert(*arguments):
    _run(python("runtimes"), "-m", "benchmarks.peers.gguf_files", *arguments)


def _run(*command):
    return subprocess.run(list(map(str, command)), cwd=ROOT, check=True, capture_output=True).stdout
