import json

import pytest
from huggingface_hub import constants, hf_hub_download

from headwater.errors import ModelUnavailableError
from headwater.storage import hub
from tests.support.fake_hub import FakeHub

SOURCE = "org/model"


@pytest.mark.parametrize(
    ("files", "cause"), [([], "holds no"), (["config.json", "model.safetensors"], "have changed")]
)
def test_a_refused_folder_is_named_without_its_path(tmp_path, files, cause):
    (folder := tmp_path / "mine").mkdir()
    for name in files:
        (folder / name).write_text("{}")
    with pytest.raises(ModelUnavailableError, match=f"'mine' {cause}") as refused:
        hub.fetch(str(folder), "sha256:other", offline=True)
    assert str(tmp_path) not in refused.value.message


@pytest.fixture
def remote(monkeypatch, tmp_path):
    with FakeHub() as remote:
        template = remote.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", remote.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield remote
        remote.shutdown()


def cache_as_transformers_does(folder):
    for file in folder.iterdir():
        if file.name.startswith(("config.json", "model.", "tokenizer")):
            hf_hub_download(SOURCE, file.name)


@pytest.mark.parametrize("pinned", [True, False])
def test_a_partly_cached_model_is_completed_or_refused(remote, tiny, pinned):
    commit = remote.push(tiny["tiny-encoder"])
    revision = commit if pinned else None
    cache_as_transformers_does(tiny["tiny-encoder"])
    with pytest.raises(ModelUnavailableError, match="headwater pull"):
        hub.fetch(SOURCE, revision, offline=True)
    folder = hub.fetch(SOURCE, revision, offline=False)
    assert {*remote.commits[commit]} == {str(f.relative_to(folder)) for f in folder.rglob("*.*")}

    (folder / "1_Pooling/config.json").unlink()
    with pytest.raises(ModelUnavailableError, match="headwater pull"):
        hub.fetch(SOURCE, revision, offline=True)
    assert (hub.fetch(SOURCE, revision, offline=False) / "1_Pooling/config.json").exists()


@pytest.mark.parametrize("name", ["tiny-gpt2", "tiny-bert", "tiny-sentiment"])
def test_a_model_with_a_head_is_served_offline_from_transformers_cache(remote, tiny, name):
    commit = remote.push(tiny[name])
    cache_as_transformers_does(tiny[name])
    assert hub.fetch(SOURCE, None, offline=True).name == commit


def test_a_branch_is_followed_and_a_cached_commit_needs_no_request(remote, tiny):
    first = remote.push(tiny["tiny-bert"])
    assert hub.fetch(SOURCE, None, offline=False).name == first
    second = remote.push(tiny["tiny-gpt2"])
    assert hub.fetch(SOURCE, "main", offline=False).name == second
    remote.requests.clear()
    assert hub.fetch(SOURCE, first, offline=False).name == first
    assert hub.fetch(SOURCE, None, offline=True).name == second
    assert remote.requests == []


def test_shards_are_downloaded_by_their_names_in_the_index(remote, tmp_path):
    (folder := tmp_path / "model").mkdir()
    index = {"weight_map": {"a": "part[1].safetensors", "b": "part[2].safetensors"}}
    for name in ["config.json", "unused.safetensors", *index["weight_map"].values()]:
        (folder / name).write_text("{}")
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    remote.push(folder)
    found = hub.fetch(SOURCE, None, offline=False).glob("*.safetensors")
    assert {file.name for file in found} == {*index["weight_map"].values()}


@pytest.mark.parametrize("refusal", [(401, "GatedRepo"), (403, "GatedRepo"), (401, "RepoNotFound")])
def test_a_refusal_by_the_hub_names_the_token(remote, refusal):
    remote.refusal = refusal
    with pytest.raises(ModelUnavailableError, match="HF_TOKEN"):
        hub.fetch(SOURCE, None, offline=False)


def test_a_flag_must_ask_for_the_encoder_of_a_question_answerer(tmp_path):
    config = {"architectures": ["BertForQuestionAnswering"], "model_type": "bert"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(ModelUnavailableError, match="#encoder"):
        hub.kind_of_flag(hub.parse_model_flag(f"ner={tmp_path}"), tmp_path)
    for flag in (f"ner={tmp_path}#encoder", "ner=org/model@main#encoder"):
        assert hub.kind_of_flag(hub.parse_model_flag(flag), tmp_path) == "encoder"
        assert hub.format_model_flag(hub.parse_model_flag(flag)) == flag
