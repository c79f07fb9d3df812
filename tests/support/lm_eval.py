"""Unmodified lm-eval, run from an environment of its own against a server on loopback."""

import json
import os
import subprocess
from pathlib import Path

LM_EVAL = Path(
    os.environ.get("LM_EVAL") or Path(__file__).parents[2] / ".cache/lm-eval/bin/lm_eval"
)
INSTALL = "make .cache/lm-eval/.installed"


def lambada(url, passages, folder, *, limit=None, batch_size=8):
    """lm-eval's metrics and samples for GPT-2: its `lambada_openai` task, on a local file."""
    task = {
        "task": "lambada_local",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(passages)}},
        "output_type": "loglikelihood",
        "test_split": "test",
        "doc_to_text": "{{text.split(' ')[:-1]|join(' ')}}",
        "doc_to_target": "{{' '+text.split(' ')[-1]}}",
        "metric_list": [
            {"metric": "perplexity", "aggregation": "perplexity", "higher_is_better": False},
            {"metric": "acc", "aggregation": "mean", "higher_is_better": True},
        ],
    }
    (folder / "lambada_local.yaml").write_text(json.dumps(task))
    model = (
        f"model=gpt2,base_url={url}/v1/completions,tokenizer_backend=huggingface,"
        "tokenizer=openai-community/gpt2,max_length=1024"
    )
    command = [LM_EVAL, "--model", "local-completions", "--model_args", model]
    command += ["--tasks", folder / "lambada_local.yaml", "--batch_size", str(batch_size)]
    command += ["--output_path", folder, "--log_samples"] + ["--limit", str(limit)] * bool(limit)
    private = {"HF_DATASETS_OFFLINE": "1", "HF_DATASETS_CACHE": str(folder), "OPENAI_API_KEY": ""}
    subprocess.run(command, env=os.environ | private, cwd=folder, check=True, stdout=2)
    results = json.loads(next(folder.rglob("results_*.json")).read_text())
    lines = next(folder.rglob("samples_*.jsonl")).read_text(encoding="utf-8").split("\n")
    return results["results"]["lambada_local"], [json.loads(line) for line in lines if line]
