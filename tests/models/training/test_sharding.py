import multiprocessing
from dataclasses import astuple

import pytest
import torch
from pydantic import TypeAdapter

from headwater_models.errors import InputError
from headwater_models.supervision import Unsupervised
from headwater_models.training.plan import History
from headwater_models.training.shard_files import load_shards
from headwater_models.training.sharding import write_start
from headwater_models.training.task_factory import build
from headwater_models.training.train import train
from tests.support import sharded
from tests.support.training import Parity

# The ranks are forked from one process that has imported these.
PRELOADED = [sharded.__name__, "transformers.models.bert.modeling_bert"]


def numbers(history):
    return [value or 0 for point in history.curve for value in astuple(point)[:4]]


@pytest.mark.slow
def test_three_ranks_and_two_that_resume_them_train_every_task_as_one_process_does(tiny, tmp_path):
    factories = sharded.factories(tiny)
    for name, factory in factories.items():
        (tmp_path / name).mkdir()
        write_start(build(factory, sharded.PLAN), tmp_path / name / "start")
    multiprocessing.set_forkserver_preload(PRELOADED)
    torch.multiprocessing.start_processes(
        sharded.train_all, (tiny, tmp_path), nprocs=3, start_method="forkserver"
    )
    assert {file.suffix for file in tmp_path.glob("*/checkpoint/*")} == {".json", ".safetensors"}

    early = 0
    for name, factory in factories.items():
        with sharded.small_passes(), sharded.precision(name):
            alone, expected = train(factory, sharded.PLAN, Unsupervised())
        early += expected.best_step <= sharded.STOP
        for folder in (tmp_path / name / "3", tmp_path / name / "2"):
            history = TypeAdapter(History).validate_json((folder / "history.json").read_bytes())
            tolerance = 2e-2 if name == "bf16" else 1e-4
            assert numbers(history) == pytest.approx(numbers(expected), rel=tolerance), folder
            if name != "bf16":
                together = build(factory, sharded.PLAN).eval()
                load_shards(together.learned(), folder)
                # Not the weights themselves: Adam turns rounding into steps where a gradient is 0.
                with torch.no_grad():
                    assert together.evaluate().loss == pytest.approx(alone.evaluate().loss, 1e-4)
    assert early  # so that some best weights came through a checkpoint


def test_a_model_that_skips_layers_at_random_is_refused(tmp_path):
    task = Parity()
    task.body.layerdrop = 0.1
    with pytest.raises(InputError, match="layerdrop"):
        write_start(task, tmp_path / "start")
