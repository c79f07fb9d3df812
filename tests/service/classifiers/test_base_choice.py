"""The default candidates of `base: auto`, with a tiny encoder in place of each download."""

from dataclasses import replace
from unittest.mock import Mock

import pytest

from headwater.classifiers.base_choice import choose_base
from headwater.classifiers.bases import E5, MPNET, find_candidates
from headwater.classifiers.training_data import ClassifierSpec
from headwater.errors import ModelUnavailableError
from headwater.schemas.classifiers import ClassifierRequest
from headwater.settings import Settings
from headwater.storage.hub import BUILT_INS
from headwater_models.classifier.data.examples import Examples
from headwater_models.classifier.data.splits import split
from headwater_models.classifier.recipes.problem import Problem
from tests.support.classifiers import labelled

REQUEST = ClassifierRequest(name="name", dataset="ds", base="auto")


@pytest.fixture
def job(tiny, tmp_path):
    def locate(source, revision):
        if source == E5:
            raise ModelUnavailableError("The server is offline.")
        return tiny["tiny-encoder"]

    job = Mock(settings=Settings(precision="fp32"))
    job.storage.catalog.locate.side_effect = locate
    job.storage.catalog.resolve.side_effect = lambda name, param: BUILT_INS[name]
    job.storage.catalog.describe.side_effect = lambda version: version
    job.save.side_effect = lambda name, write: write(tmp_path)
    job.load.side_effect = lambda name: tmp_path if job.save.called else None
    return job


def choose(job, suffix="", **settings):
    rows = labelled(60)
    texts = [(row["text"] + suffix, None) for row in rows]
    examples = Examples("single_label", texts, [(row["label"],) for row in rows], [0] * 60)
    data, catalog = Mock(training=examples), job.storage.catalog
    candidates = find_candidates(REQUEST, data, catalog, Settings(**settings))
    spec = ClassifierSpec(
        name="name", request=REQUEST, base=None, base_candidates=candidates, notices=[]
    )
    problem = Problem(examples, split(examples, ["train"] * 60, REQUEST), REQUEST)
    chosen = choose_base(job, spec, problem)
    job.storage.catalog.locate.side_effect = AssertionError
    assert choose_base(job, spec, replace(problem, device="absent")) == chosen
    return {trial.base: trial for trial in chosen.report.trials}


def test_a_candidate_that_cannot_be_fetched_is_reported_and_a_resumed_job_keeps_the_choice(job):
    trials = choose(job)
    statuses = {name: trial.status for name, trial in trials.items()}
    assert statuses == {"minilm": "chosen", E5: "unavailable", MPNET: "too_slow"}
    assert "offline" in trials[E5].reason
    assert job.storage.catalog.locate.call_count == 2


def test_other_languages_get_a_multilingual_candidate_and_the_allow_list_holds(job):
    trials = choose(job, " где моя карта", import_allow=["google/*"])
    assert trials["multilingual"].latency_ms
    assert all("HEADWATER_IMPORT_ALLOW" in trials[name].reason for name in (E5, MPNET))
    assert job.storage.catalog.locate.call_count == 2
