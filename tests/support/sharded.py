"""Every kind of task at a tiny size, and a rank that trains them all sharded."""

from dataclasses import replace
from functools import partial
from unittest.mock import patch

import torch
import torch.distributed as dist
from pydantic import TypeAdapter

from headwater_models.classifier.options import MlpHead
from headwater_models.classifier.recipes.tasks import TaskSetup, TuningTask
from headwater_models.classifier.recipes.trainable_head import Shape, TrainableHead
from headwater_models.language.recipes.examples import Example, Examples
from headwater_models.language.recipes.networks import Pretrained, ScratchConfig
from headwater_models.language.recipes.tasks import MaskedWord, NextToken
from headwater_models.supervision import Unsupervised
from headwater_models.tagger.task import TaggingSetup, TaggingTask
from headwater_models.training.loop import run
from headwater_models.training.plan import History, Plan
from headwater_models.training.shard_files import save_shards
from headwater_models.training.sharding import sharded_task
from headwater_models.training.task_factory import build

# A batch has one to four parts, so ranks accumulate gradients and also go without rows.
PLAN = Plan(2, 6, clip=0.5, evaluations=3, evaluate_first=True, part_tokens=40, device="cpu")
STOP = 3


def small_passes():
    """So that a classifier's texts take from one pass to several."""
    return patch("headwater_models.classifier.recipes.tasks.PASS_TOKENS", 48)


def precision(name):
    return patch("headwater_models.transformer.hardware.has_bf16", lambda _: name == "bf16")


def factories(tiny):
    torch.manual_seed(0)
    sizes = [4 + 5 * row % 23 for row in range(28)]
    ids = [torch.randint(5, 90, [size]) for size in sizes]
    examples = [Example(one.int().numpy(), 1) for one in ids]
    text = {
        "train_examples": Examples.pack(examples[:20]),
        "dev_examples": Examples.pack(examples[20:] * 8),
        "rate": 0.01,
    }
    train, dev = list(range(20)), list(range(20, 28))
    shape = Shape(32, 2, MlpHead(hidden=[8]), normalize=True)
    classifier = partial(
        TuningTask,
        setup=TaskSetup("single_label", shape, train, dev, 0.003),
        goal={"targets": torch.eye(2)[torch.arange(28) % 2], "weights": torch.ones(28)},
        texts=[[(one.tolist(), None)] * (1 + at % 5) for at, one in enumerate(ids)],
        pooling="mean",
        head=TrainableHead(shape).state_dict(),
    )
    tags = ["O", "B-x", "I-x"]
    tagging = {"tags": tags, "rate": 0.003, "max_tokens": 60, "before": [2], "after": [3]}
    setup = TaggingSetup(base=tiny["tiny-bert"], sizes=sizes, train=train, dev=dev, **tagging)
    tokens = torch.stack([torch.cat(ids), torch.cat(ids) % 3], 1).int()
    masked = Pretrained(tiny["tiny-bert"], masked=True)
    return {
        "classifier": partial(classifier, base=tiny["tiny-encoder"]),
        "tagger": partial(TaggingTask, setup=setup, tokens=tokens),
        "gpt2": partial(NextToken, source=Pretrained(tiny["tiny-gpt2"], masked=False), **text),
        "masked": partial(MaskedWord, source=masked, mask_id=4, special_ids=[0, 4], **text),
        "scratch": partial(NextToken, source=ScratchConfig(False, 91, 32, 2, 32, 0.1), **text),
        "lstm": partial(NextToken, source=ScratchConfig(True, 91, 32, 2, 32, 0.1), **text),
        "bf16": partial(classifier, base=tiny["tiny-encoder"], pooling="cls"),
    }


class SavesOnce(Unsupervised):
    def __init__(self, folder, resumes):
        self.folder, self.resumes, self.steps = folder, resumes, []

    def report(self, fraction, **details):
        self.steps.append(details["step"])

    def checkpoint_due(self):
        return self.steps[-1] == STOP

    def save(self, name, write):
        self.folder.mkdir(exist_ok=True)
        write(self.folder)

    def load(self, name):
        return self.folder if self.resumes else None


def train_all(rank, tiny, root):
    """Three ranks train each task. Two of them then train it again, from its checkpoint."""
    torch.set_num_threads(1)
    for count in (3, 2)[: 1 + (rank < 2)]:
        store = dist.FileStore(str(root / f"store-{count}"), count)
        with patch.dict("os.environ", GLOO_SOCKET_IFNAME="lo"):
            dist.init_process_group("gloo", store=store, rank=rank, world_size=count)
        plan = replace(PLAN, processes=count, shard=True)
        for name, factory in factories(tiny).items():
            folder, supervisor = root / name, SavesOnce(root / name / "checkpoint", count == 2)
            with small_passes(), precision(name):
                start, cpu = folder / "start", torch.device("cpu")
                task = sharded_task(partial(build, factory, plan), start, plan, cpu)
                history = run(task, plan, supervisor, name, rank)
            assert supervisor.steps[0] == (STOP + 1 if count == 2 else 1)
            held = sum(p.to_local().numel() for p in task.parameters())
            assert held < 1.1 * sum(p.numel() for p in task.parameters()) / count
            (ended := folder / str(count)).mkdir(exist_ok=True)
            save_shards(task.learned(), ended, rank)
            if rank == 0:
                (ended / "history.json").write_bytes(TypeAdapter(History).dump_json(history))
        dist.destroy_process_group()
