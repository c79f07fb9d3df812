"""GPT-2 on all of LAMBADA, through unmodified lm-eval and /v1/completions."""

import sys
import tempfile
from pathlib import Path

from benchmarks.harness import SHARED, serve, table
from tests.support.lm_eval import INSTALL, LM_EVAL, lambada


def main():
    if not LM_EVAL.exists():
        sys.exit(f"This needs lm-eval: {INSTALL}")
    with serve("--no-worker") as server, tempfile.TemporaryDirectory() as folder:
        metrics, samples = lambada(server.url, SHARED / "data/text/lambada.jsonl", Path(folder))
    table(
        ["Figure", "Headwater", "Published"],
        [
            ["Accuracy", f"{metrics['acc,none']:.4f}", "0.3256"],
            ["Perplexity", f"{metrics['perplexity,none']:.2f}", "40.06"],
        ],
        f"GPT-2 on {len(samples):,} LAMBADA passages, by lm-eval",
    )


if __name__ == "__main__":
    main()
