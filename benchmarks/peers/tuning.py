"""Finds a peer's fastest settings, and keeps them for later runs on the same machine."""

import json

from benchmarks.harness import cpu_name
from benchmarks.peers.environments import HOME

FILE = HOME / "tuning.json"
reuse = False
"""Whether to take the settings that an earlier run found, where there are any."""


def best(work, settings, seconds):
    """The one of `settings` for which `seconds` is least."""
    kept, key = json.loads(FILE.read_text()) if FILE.exists() else {}, f"{work} on {cpu_name()}"
    if not (reuse and key in kept):
        kept[key] = min(settings, key=seconds)
        FILE.write_text(json.dumps(kept, indent=1))
    return kept[key]
