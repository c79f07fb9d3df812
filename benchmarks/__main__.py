"""Every speed and memory benchmark, one after another, each in a process of its own.

Run them on a machine that is doing nothing else. docs/accuracy.md lists the accuracy runs.
"""

import subprocess
import sys

RUNS = [
    "speed",
    "regression speed growth stall",
    "mixed",
    "families",
    "generation",
    "rerank",
    "tables",
    "classifiers first-version memory heads",
    "trainer speed",
    "load",
    "event_loop",
    "fair_shares",
    "api_processes",
]

failed = [
    run
    for run in RUNS
    if subprocess.run([sys.executable, "-m", *f"benchmarks.{run}".split()]).returncode
]
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
