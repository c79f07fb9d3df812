"""schemathesis against a real server: no 5xx, and no reply outside the OpenAPI schema.

Tiny models stand in for the built-ins. Most generated requests get a real model, data set and
columns put into them, or they would all end at the first 404.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import serve
from tests.support.calls import upload
from tests.support.journey import HOUSES, REVIEWS, ROOT, fit, train
from tests.support.server import environment
from tests.support.tiny_models import tiny_models

STAND_INS = {
    "sentiment": "tiny-sentiment",
    "gpt2": "tiny-gpt2",
    "bert": "tiny-bert",
    "minilm": "tiny-encoder",
    "multilingual": "tiny-encoder",
}
CHECKS = [
    "not_a_server_error",
    *(f"{part}_conformance" for part in ("status_code", "content_type", "response_schema")),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", default="50", help="for each route")
    parser.add_argument("--phases", default="examples,coverage,fuzzing")
    parser.add_argument("--seed", default="0")
    options, rest = parser.parse_known_args()
    tiny = tiny_models()
    flags = ["--offline", *(f"--model={name}={tiny[model]}" for name, model in STAND_INS.items())]
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data")
        with serve(*flags, data_dir=data) as server, server.client() as client:
            fit(client, "houses")
            train(client, "reviews", base="minilm")
            known = {"houses": upload(client, HOUSES), "reviews": upload(client, REVIEWS)}
        # With no key, the first generated admin key would shut out every later request.
        limits = {"HEADWATER_MAX_JOBS": 10**6, "HEADWATER_API_KEY": "conformance"}
        with serve(*flags, "--no-worker", data_dir=data, env=limits) as server:
            env = environment(
                SCHEMATHESIS_HOOKS="benchmarks.conformance_hooks",
                PYTHONPATH=ROOT,
                KNOWN_DATASETS=json.dumps(known),
            )
            command = [
                Path(sys.executable).with_name("schemathesis"),
                "run",
                f"{server.url}/openapi.json",
                f"--checks={','.join(CHECKS)}",
                f"--max-examples={options.examples}",
                f"--phases={options.phases}",
                f"--seed={options.seed}",
                f"--header=Authorization: Bearer {server.key}",
                "--request-timeout=120",
                "--suppress-health-check=all",
                "--generation-database=none",
                *rest,
            ]
            status = subprocess.run(command, cwd=folder, env=env).returncode
            print(
                *(line for line in server.log.splitlines() if '"level": "error"' in line), sep="\n"
            )
    sys.exit(status)


if __name__ == "__main__":
    main()
