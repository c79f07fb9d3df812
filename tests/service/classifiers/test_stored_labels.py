"""The labels and options that a retraining takes, without a server."""

from unittest.mock import Mock

import pytest

from headwater.classifiers.retraining import retraining_request
from headwater.classifiers.stored_labels import label_snapshot
from headwater.schemas.classifiers import ClassifierRequest, RetrainRequest
from headwater.storage.model_version import ModelVersion


def test_a_resumed_job_keeps_the_labels_that_it_began_with(tmp_path):
    def stored(text):
        return Mock(text=(text, None), labels=("x",), reason=None, sequence=1)

    job = Mock()
    job.load.side_effect = [None, tmp_path]
    job.save.side_effect = lambda _, write: write(tmp_path)
    job.storage.labels.current.side_effect = [[stored("a")], [stored("a"), stored("b")]]
    request = ClassifierRequest(name="name", dataset="ds")
    first = label_snapshot(job, request, retraining=True)
    assert label_snapshot(job, request, retraining=True) == first and len(first) == 1


def retrained(record, job_request=None, **changes):
    storage = Mock()
    record = {"task": "single_label", "labels": ["x", "y"], "options": {}} | record
    storage.catalog.resolve.return_value = ModelVersion("name", 1, "classifier", "", record=record)
    storage.database.rows.return_value = [({"request": job_request},)] if job_request else []
    return retraining_request("name", RetrainRequest(**changes), storage)


@pytest.mark.parametrize("job_is_kept", [True, False])
def test_a_version_from_release_0_1_does_not_repeat_the_values_chosen_for_it(job_is_kept):
    sent = ClassifierRequest(name="name", dataset="ds", epochs=2, seed=7).model_dump(mode="json")
    options = sent | {"learning_rate": 8e-5, "batch_size": 16}
    request, retraining = retrained({"options": options}, sent if job_is_kept else None)
    assert (request.seed, request.learning_rate, request.batch_size) == (7, None, None)
    assert request.epochs == (2 if job_is_kept else None)
    assert bool(retraining.notices) != job_is_kept
    assert "abstain_precision" not in request.model_fields_set


def test_a_changed_option_displaces_those_that_it_rules_out():
    sent = {"dataset": "ds", "dev_fraction": 0.2, "max_length": 64}
    request, retraining = retrained({"sent": sent}, folds=3, method="cnn")
    assert (request.folds, request.dev_fraction, request.max_length) == (3, None, None)
    assert not retraining.same_options
    assert retrained({"sent": sent}, promote="never")[1].same_options
