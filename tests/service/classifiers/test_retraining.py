"""Which of two versions goes live, with real heads on a tiny encoder and no server."""

import json
import random
import shutil
from functools import partial
from itertools import count
from unittest.mock import Mock

import pytest

from headwater.classifiers.kind import CLASSIFIER
from headwater.classifiers.promotion import NewVersion, objection
from headwater.errors import ModelUnavailableError
from headwater.storage.model_version import ModelVersion
from headwater.versions.promotion import decide
from headwater_models.classifier.data.examples import Examples
from headwater_models.classifier.data.splits import split
from headwater_models.classifier.description import TEXTS, BaseVersion
from headwater_models.classifier.evaluation.metrics import metrics
from headwater_models.classifier.inference.encoder import Encoder
from headwater_models.classifier.options import Options
from headwater_models.classifier.promotion.split_record import FILE, SplitRecord
from headwater_models.classifier.recipes.calibration import NO_SIGNAL, calibrate
from headwater_models.classifier.recipes.problem import Problem
from headwater_models.classifier.recipes.tuned import fit_transformer
from headwater_models.supervision import Unsupervised
from tests.support.classifiers import sentence

BASE = BaseVersion(name="tiny-encoder", version=1, source="tiny-encoder")


def rows(size, label, cue=None, seed=0):
    generator, cue = random.Random(f"{label}{cue}{seed}"), cue or label
    return [(sentence(generator, *cue * 4, words=6), label) for _ in range(size)]


@pytest.fixture
def train(tiny, tmp_path):
    encoder, numbers = Encoder.load(tiny["tiny-encoder"]), count()

    def train(data, **chosen):
        texts, truths = [(text, None) for text, _ in data], [(label,) for _, label in data]
        examples = Examples("single_label", texts, truths, list(range(1, len(data) + 1)))
        options = Options(method="head", **chosen)
        problem = Problem(examples, split(examples, ["train"] * len(data), options), options)
        calibrated = calibrate(
            problem, fit_transformer(problem, encoder, Unsupervised(), id)[0], BASE
        )
        (folder := tmp_path / str(next(numbers))).mkdir()
        calibrated.write(folder)
        SplitRecord.of(calibrated, own_split=False, test_dataset=False).write(folder)
        return NewVersion("name", calibrated, folder, False, lambda _: None)

    return train


@pytest.fixture
def promotion(tiny):
    def promotion(new, live, **failures):
        record = live.calibrated.description.model_dump(mode="json") | {
            "metrics": metrics(live.calibrated.dev).model_dump(),
            "options": live.calibrated.problem.options.model_dump(),
            "notices": [{"code": notice.code} for notice in live.calibrated.notices],
        }
        catalog = Mock()
        catalog.stored_live.return_value = ModelVersion("name", 1, "classifier", "", record=record)
        catalog.folder.return_value = live.folder
        catalog.locate.return_value = tiny["tiny-encoder"]
        for method, error in failures.items():
            getattr(catalog, method).side_effect = error
        return decide(
            CLASSIFIER, new, catalog, "name", "if_better", partial(objection, new, catalog)
        )

    return promotion


def test_a_rare_class_is_cross_validated_and_decides_the_comparison(train, promotion):
    common, rare = rows(2000, "x"), rows(30, "y") + rows(30, "y", cue="z")
    good = train(common + rare)
    assert len(good.calibrated.dev.scores) == 2060 and not good.calibrated.notices
    # These labels hide half of the rare class, which costs accuracy only 1.5 points.
    blind = train(common + rare[:30] + rows(200, "x", cue="z"))
    result = promotion(blind, good)
    assert not result["promoted"] and result["metric"] == "macro_f1"
    assert promotion(train(common + rare, folds=5), good)["promoted"]


def test_a_tie_on_three_rows_of_a_class_is_no_reason_to_go_live(train, promotion):
    data = rows(600, "x") + rows(60, "y")
    first = train(data, dev_fraction=0.05, class_weight="none")
    assert NO_SIGNAL not in {notice.code for notice in first.calibrated.notices}
    result = promotion(train(data, dev_fraction=0.05, class_weight="balanced"), first)
    assert result["new_score"] == result["live_score"] == 1
    assert not result["promoted"] and "too few of `y`" in result["reason"]
    assert promotion(train(data, dev_fraction=0.05, class_weight="none"), first)["promoted"]


def test_a_better_version_goes_live_when_few_rows_are_new_to_both(train, promotion):
    clean = rows(100, "x") + rows(100, "y")
    noisy = [(text, random.Random(text).choice("xy")) for text, _ in clean]
    result = promotion(train(clean), train(noisy, dev_fraction=0.02, test_fraction=0))
    assert result["promoted"] and result["new_score"] > result["live_score"]


@pytest.mark.parametrize("deleted", [False, True])
def test_an_unrelated_file_with_the_same_labels_stays_back(train, promotion, deleted):
    live = train(rows(150, "x") + rows(150, "y"), dev_fraction=0.2)
    if deleted:
        shutil.rmtree(live.folder / TEXTS)
    result = promotion(train(rows(150, "x", cue="yp") + rows(150, "y", cue="xq")), live)
    assert result["new_score"] > result["live_score"]
    assert not result["promoted"] and "earlier rows" in result["reason"]


def test_a_version_without_its_texts_is_compared_as_before(train, promotion):
    data = rows(40, "x") + rows(40, "y")
    live, new = train(data), train(data + rows(20, "x", seed=1) + rows(20, "y", seed=1))
    before = promotion(new, live)
    shutil.rmtree(live.folder / TEXTS)
    assert promotion(new, live) == before and (before["promoted"], before["rows"]) == (True, 120)
    stored = b"".join(file.read_bytes() for file in live.folder.rglob("*") if file.is_file())
    assert not any(text.encode() in stored for text, _ in data)


def test_a_record_of_release_0_1_is_read_and_its_leaked_scores_are_not_used(train, promotion):
    data = rows(40, "x") + rows(40, "y")
    data += [(f"{text}.", label) for text, label in data[:10]]
    live = train(data)
    record = SplitRecord.read(live.folder)
    old = record.model_dump(include={"task", "scheme", "fingerprints"})
    old["held"] = [row.model_dump() for row in record.held]
    (live.folder / FILE).write_text(json.dumps(old))
    shutil.rmtree(live.folder / TEXTS)
    assert SplitRecord.read(live.folder).scored == record.scored
    assert promotion(train(data), live)["rows"] == 70


def test_a_version_that_stops_abstaining_unasked_stays_back(train, promotion):
    data = rows(40, "x") + rows(40, "y")
    result = promotion(train(data), train(data, abstain_precision=0.9))
    assert not result["promoted"] and "`abstain_precision`" in result["reason"]


def test_only_a_damaged_live_version_is_replaced_without_a_comparison(train, promotion):
    error = ModelUnavailableError("It is gone.")
    live = train(rows(20, "x") + rows(20, "y") + rows(20, "z"))
    whole = train(rows(20, "x", seed=1) + rows(20, "y", seed=1) + rows(20, "z", seed=1))
    assert promotion(whole, live, folder=error)["promoted"]
    assert not promotion(whole, live, locate=error)["promoted"]
    assert not promotion(train(rows(20, "x") + rows(20, "y")), live, folder=error)["promoted"]


@pytest.mark.parametrize("edit", ["{}.", "Re: {}", "{} 1"])
def test_near_copies_do_not_make_noise_look_learnable(train, edit):
    generator = random.Random(0)
    letters = "abcdefghijklmnopqrstuvwxyz"
    once = [(" ".join(generator.choices(letters, k=40)), "xy"[at % 2]) for at in range(30)]
    calibrated = train(once + [(edit.format(text), label) for text, label in once]).calibrated
    assert all(
        len({at % 30 for at in fold}) * 2 == len(fold) for fold in calibrated.problem.split.folds
    )
    assert calibrated.dev.right.mean() < 0.7
