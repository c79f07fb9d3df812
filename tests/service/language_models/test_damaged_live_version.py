import pytest

from headwater.errors import ModelUnavailableError
from headwater.language_models.promotion import recorded_objection
from headwater.storage.model_version import ModelVersion


class DamagedCatalog:
    def folder(self, version):
        raise ModelUnavailableError("The files are damaged.")


@pytest.mark.parametrize(
    ("objective", "bits_per_byte", "stays_back"),
    [
        ("next_token", 2.0, False),
        ("next_token", 3.0, True),
        ("next_token", None, True),
        ("input_output", 1.0, True),
    ],
)
def test_the_records_decide_when_the_live_files_are_damaged(objective, bits_per_byte, stays_back):
    record = {"objective": "next_token", "metrics": {"bits_per_byte": 2.0}}
    live = ModelVersion("plays", 1, "causal_lm", "stored:plays@1", record=record)
    assert bool(recorded_objection(objective, bits_per_byte, DamagedCatalog(), live)) == stays_back
