"""Each training process's peak memory, against the number of processes.

    python -m benchmarks.sharding [PROCESSES ...] [--layers 12] [--width 768] [--copies]

It fine-tunes a decoder of GPT-2's shape, with random weights, for three short steps, and prints the
job's `peak_memory`. That includes what Python and its libraries take, about 0.4 GB a process.
With `--copies`, the processes are not sharded.
"""

import argparse
import tempfile
import time

import transformers

from benchmarks.harness import serve, table
from tests.support.calls import finish, upload
from tests.support.tiny_models import tiny_models
from tests.support.training import prose


def save_base(folder, layers, width):
    config = transformers.GPT2Config(n_layer=layers, n_embd=width, n_head=width // 64)
    config.bos_token_id = config.eos_token_id = 0
    model = transformers.GPT2LMHeadModel(config)
    model.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(tiny_models()["tiny-gpt2"]).save_pretrained(folder)
    return model.num_parameters()


def measure(client, dataset, processes, shard):
    body = {"name": f"in-{processes}", "dataset": dataset, "method": "finetune", "base": "base"}
    body |= {"context": 16, "batch_size": 4, "epochs": 0.02, "dev_fraction": 0.01}
    body |= {"test_fraction": 0.01, "processes": processes, "shard": shard}
    began = time.monotonic()
    job = finish(client, client.post("/v1/language-models", json=body), seconds=3600)
    assert job["status"] == "succeeded", job["error"]
    result = job["result"]
    peaks, perplexity = result["peak_memory"], result["metrics"]["perplexity"]
    gigabytes = (max(peaks) / 1e9, sum(peaks) / 1e9)
    return [processes, shard, *gigabytes, f"{perplexity:.1f}", time.monotonic() - began]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("processes", nargs="*", type=int, default=[1, 2, 4])
    parser.add_argument("--layers", type=int, default=12)
    parser.add_argument("--width", type=int, default=768)
    parser.add_argument("--copies", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as base:
        weights = save_base(base, arguments.layers, arguments.width)
        with serve(f"--model=base={base}") as server, server.client() as client:
            dataset = upload(client, "".join(prose(180)), format="text")
            rows = [
                measure(client, dataset, count, shard=count > 1 and not arguments.copies)
                for count in arguments.processes
            ]
    header = ["Processes", "Sharded", "Largest peak, GB", "Sum, GB", "Perplexity", "Seconds"]
    table(header, rows, f"Training {weights / 1e6:.0f} million weights")


if __name__ == "__main__":
    main()
