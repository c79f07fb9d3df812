"""Hugging Face's tasks against transformers' pipelines, for models that the server lacks."""

import pytest
from transformers import AutoTokenizer, pipeline

from headwater.errors import InvalidError
from headwater.huggingface import text_classification, zero_shot_classification
from headwater.schemas.huggingface import ClassificationTask, ZeroShotTask
from tests.support.checkpoints import CONTEXT, save_checkpoint
from tests.support.runtimes import run_on

LONG = " ".join(f"w{index}" for index in range(80))


@pytest.mark.parametrize(
    "classes", [["contradiction", "neutral", "entailment"], ["ENTAILMENT", "not_entailment"]]
)
def test_an_entailment_model_scores_labels_as_the_pipeline_does(tmp_path, classes):
    ids = {name: index for index, name in enumerate(classes)}
    save_checkpoint(
        tmp_path, "roberta", "classifier", id2label=dict(enumerate(classes)), label2id=ids
    )
    AutoTokenizer.from_pretrained(tmp_path, model_max_length=CONTEXT).save_pretrained(tmp_path)
    oracle = pipeline("zero-shot-classification", str(tmp_path), device="cpu")

    async def compare(runtime):
        for text, labels, multi in [
            ("w1 w2", ["w5", "w6", "w7 w8"], False),
            ("w1 w2", ["w5", "w6"], True),
            ("w1 w2", ["w5"], False),
            (LONG, ["w5", "w6 " * 30], False),  # the second hypothesis fills most of the context
        ]:
            parameters = {"candidate_labels": labels, "multi_label": multi}
            parameters |= {"hypothesis_template": "w9 {} w3", "truncation": text == LONG}
            task = ZeroShotTask(inputs=text, parameters=parameters)
            found = (await zero_shot_classification(runtime, "mine", task)).body
            expected = oracle(text, **parameters)
            assert [one["label"] for one in found] == expected["labels"]
            assert [one["score"] for one in found] == pytest.approx(expected["scores"], abs=1e-5)
        task = ZeroShotTask(inputs=["w1", LONG], parameters={"candidate_labels": ["w5", "w6"]})
        with pytest.raises(InvalidError, match=r"^inputs\[1\], with a hyp.*parameters.truncation"):
            await zero_shot_classification(runtime, "mine", task)

    run_on(tmp_path, compare)


@pytest.mark.parametrize(
    ("labels", "problem"),
    [(1, None), (1, "regression"), (1, "multi_label_classification"), (3, "regression")],
)
def test_the_default_function_is_the_pipelines(tmp_path, labels, problem):
    save_checkpoint(tmp_path, "bert", "classifier", num_labels=labels, problem_type=problem)
    expected = pipeline("text-classification", str(tmp_path), device="cpu")("w1 w2", top_k=None)
    task = ClassificationTask(inputs="w1 w2")
    [found] = run_on(tmp_path, lambda runtime: text_classification(runtime, "mine", task)).body
    assert found == [pytest.approx(one, abs=1e-5) for one in expected]
