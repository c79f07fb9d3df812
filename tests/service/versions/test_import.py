"""What the import job publishes, and what it refuses."""

import json
import shutil
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from headwater.versions import import_job
from headwater_models.errors import InputError
from tests.support.taggers import save_tagger


def import_edited(source, folder, edits, **options):
    """The kind that is published for a copy of `source` whose JSON files have these edits."""
    shutil.copytree(source, folder, dirs_exist_ok=True)
    for name, fields in edits.items():
        (folder / name).write_text(json.dumps(json.loads((folder / name).read_text()) | fields))
    job = Mock(spec=["report", "publish_with_decision", "spec", "storage"])
    job.spec = {"name": "mine", "source": "org/model", **options}
    job.storage = SimpleNamespace(catalog=SimpleNamespace(locate=lambda *_: folder))
    import_job.run(job)
    return job.publish_with_decision.call_args.args[1]


@pytest.mark.parametrize(
    ("name", "edits"),
    [
        ("tiny-bert", {"config.json": {"architectures": ["BertForQuestionAnswering"]}}),
        ("tiny-encoder", {"sentence_bert_config.json": {"modality_config": {"message": {}}}}),
    ],
)
def test_a_model_that_would_lose_a_part_needs_encoder_only(tiny, tmp_path, name, edits):
    with pytest.raises(InputError, match="encoder_only") as refused:
        import_edited(tiny[name], tmp_path, edits)
    assert refused.value.param == "encoder_only"
    assert import_edited(tiny[name], tmp_path, edits, encoder_only=True) == "encoder"


def test_a_token_classifier_is_a_tagger_unless_its_encoder_is_asked_for(tiny, tmp_path):
    source = save_tagger(tmp_path / "source", tiny, "bert")
    assert import_edited(source, tmp_path / "copy", {}) == "tagger"
    assert import_edited(source, tmp_path / "copy", {}, encoder_only=True) == "encoder"


@pytest.mark.parametrize(
    "config", [{"model_type": "unheard-of"}, {"architectures": ["BertForSequenceClassification"]}]
)
def test_a_model_that_cannot_run_is_not_published(tiny, tmp_path, config):
    with pytest.raises(InputError) as refused:
        import_edited(tiny["tiny-bert"], tmp_path, {"config.json": config})
    assert refused.value.param == "source"
