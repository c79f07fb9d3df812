"""A base whose sentence-transformers config has `do_lower_case`, over a cased tokenizer."""

import json
import shutil

import numpy as np
import pytest
from scipy.special import softmax

from headwater_models.classifier.data.examples import Examples
from headwater_models.classifier.data.splits import split
from headwater_models.classifier.description import BaseVersion
from headwater_models.classifier.inference.encoder import Encoder
from headwater_models.classifier.inference.predictor import Predictor
from headwater_models.classifier.options import Options
from headwater_models.classifier.recipes.baselines import WordTable, fit_baseline
from headwater_models.classifier.recipes.calibration import calibrate
from headwater_models.classifier.recipes.problem import Problem
from headwater_models.classifier.recipes.tuned import fit_transformer
from headwater_models.supervision import Unsupervised
from tests.support.classifiers import labelled


@pytest.fixture
def base(tiny, tmp_path):
    folder = shutil.copytree(tiny["tiny-roberta"], tmp_path / "base")
    shutil.copy(tiny["tiny-encoder"] / "modules.json", folder)
    shutil.copytree(tiny["tiny-encoder"] / "1_Pooling", folder / "1_Pooling")
    (folder / "sentence_bert_config.json").write_text(json.dumps({"do_lower_case": True}))
    return folder


@pytest.mark.parametrize("method", ["head", "finetune", "mlp"])
def test_training_and_prediction_both_lowercase(base, tmp_path, method):
    rows = labelled(40)
    texts = [(row["text"].upper(), None) for row in rows]
    examples = Examples("single_label", texts, [(row["label"],) for row in rows], list(range(40)))
    options = Options(method=method, epochs=1, dev_fraction=0.2)
    problem = Problem(examples, split(examples, ["train"] * 40, options), options)
    if method == "mlp":
        candidate = fit_baseline(problem, WordTable.of_model(base), Unsupervised())
    else:
        candidate, _ = fit_transformer(problem, Encoder.load(base), Unsupervised(), id)
    calibrated = calibrate(problem, candidate, BaseVersion(name="base", version=1, source="base"))
    (folder := tmp_path / "version").mkdir()
    calibrated.write(folder)

    upper = [text for text, _ in calibrated.dev_examples.texts]
    for cased in (upper, [text.lower() for text in upper]):
        scores = Predictor(folder, lambda _: base).scores([(text, None) for text in cased], id)
        np.testing.assert_allclose(scores, calibrated.dev.scores, atol=1e-4)
    if method == "finetune":
        from sentence_transformers import SentenceTransformer

        logits = SentenceTransformer(str(folder)).encode(upper)
        np.testing.assert_allclose(softmax(logits, 1), scores, atol=1e-4)
