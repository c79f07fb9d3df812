"""Replicas in this process, which record made-up predictions and write only when told to."""

import asyncio
from contextlib import ExitStack, closing

import numpy as np
import pytest
import torch

from headwater.engine.loaded import LoadedModel, ServedModel
from headwater.engine.runtime import Runtime
from headwater.kinds import KINDS
from headwater.monitoring.operations import change_settings
from headwater.monitoring.recorder import Recorder
from headwater.monitoring.report import read_traffic
from headwater.schemas.monitoring import MonitoringRequest
from headwater.settings import Settings
from headwater.storage.store import Storage
from headwater_models.classifier.description import Description
from headwater_models.classifier.inference.prediction import Prediction
from headwater_models.classifier.inference.reference import Reference

DESCRIPTION = Description(task="single_label", labels=("ham", "spam"))
# A text that starts with "new" has a similarity of 0, and any other has 0.95.
REFERENCE = Reference(
    torch.tensor([[0.95, 0, 0.0975**0.5]] * 3), np.linspace(0.5, 0.9, 400), np.arange(400) % 2
)


class Replica:
    name = "mail"

    def __init__(self, stack, folder, **settings):
        self.settings = Settings(data_dir=folder / "data", **settings)
        self.storage = stack.enter_context(closing(Storage(self.settings)))
        self.recorder = Recorder(Runtime(self.settings, self.storage, KINDS))
        self.folder = folder / "model"

    def publish(self):
        self.folder.mkdir(exist_ok=True)
        DESCRIPTION.write(self.folder)
        REFERENCE.write(self.folder)
        self.storage.registry.publish(self.name, "classifier", self.folder, {}, promote=True)

    def configure(self, **settings):
        return asyncio.run(change_settings(self.recorder, self.name, MonitoringRequest(**settings)))

    def refresh(self):
        self.storage.catalog.refresh()
        self.recorder.models.refresh()

    def predict(self, *texts):
        """A text is spam if it has that word."""
        vectors = torch.eye(3)[[int(text.startswith("new")) for text in texts]]
        logits = torch.eye(2)[[int("spam" in text) for text in texts]]
        prediction = Prediction(
            DESCRIPTION, vectors, logits, [1] * len(texts), [False] * len(texts)
        )
        loaded = LoadedModel(self.folder, 0)
        served = ServedModel(self.storage.catalog.resolve(self.name), loaded)
        return self.recorder.observe(served, [(text, None) for text in texts], prediction)

    def write(self):
        self.recorder.writer.tick()

    def traffic(self, since=0, interval=None):
        return asyncio.run(read_traffic(self.recorder, self.name, since, interval, None))


@pytest.fixture
def start_replica(tmp_path, database):
    with ExitStack() as stack:
        url = database.get("HEADWATER_DATABASE_URL")
        yield lambda **settings: Replica(stack, tmp_path, database_url=url, **settings)


@pytest.fixture
def replica(start_replica):
    replica = start_replica()
    replica.publish()
    replica.configure(keep_text=True)
    return replica
