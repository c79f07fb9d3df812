import asyncio
from contextlib import closing

import pytest

from headwater.engine.runtime import Runtime
from headwater.huggingface import zero_shot_classification
from headwater.kinds import KINDS
from headwater.schemas.huggingface import ZeroShotTask
from headwater.settings import Settings
from headwater.storage.store import Storage
from tests.support.checkpoints import save_checkpoint


@pytest.mark.parametrize(
    "classes", [["contradiction", "neutral", "entailment"], ["ENTAILMENT", "not_entailment"]]
)
def test_an_entailment_model_scores_labels_as_the_pipeline_does(tmp_path, classes):
    from transformers import pipeline

    folder = tmp_path / "nli"
    ids = {name: index for index, name in enumerate(classes)}
    save_checkpoint(
        folder, "roberta", "classifier", id2label=dict(enumerate(classes)), label2id=ids
    )
    oracle = pipeline("zero-shot-classification", str(folder), device="cpu")
    settings = Settings(data_dir=tmp_path / "data", model=[f"nli={folder}"], precision="fp32")

    async def compare(runtime):
        for labels, multi in [
            (["w5", "w6", "w7 w8"], False),
            (["w5", "w6"], True),
            (["w5"], False),
        ]:
            parameters = {"candidate_labels": labels, "multi_label": multi}
            parameters["hypothesis_template"] = "w9 {} w3"
            task = ZeroShotTask(inputs="w1 w2", parameters=parameters)
            found = (await zero_shot_classification(runtime, "nli", task)).body
            expected = oracle("w1 w2", **parameters)
            assert [one["label"] for one in found] == expected["labels"]
            assert [one["score"] for one in found] == pytest.approx(expected["scores"], abs=1e-5)
        await runtime.close()

    with closing(Storage(settings)) as storage:
        asyncio.run(compare(Runtime(settings, storage, KINDS)))
