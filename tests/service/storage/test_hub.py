import pytest

from headwater.errors import ModelUnavailableError
from headwater.storage import hub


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
