from hypothesis import given
from hypothesis import strategies as st

from headwater.monitoring.prediction_ids import label_checksum, new_ids, read_id

SECRET = "ab" * 16


@given(st.floats(0, 4e9), st.integers(1, 2**31 - 1), st.booleans(), st.lists(st.text()))
def test_an_id_gives_back_its_prediction(created, version, abstained, labels):
    ids = new_ids(SECRET, created, version, [(abstained, True, label_checksum(labels))] * 2)
    assert ids[0] != ids[1]
    content = read_id(SECRET, ids[0])
    assert (content.created, content.version, content.abstained) == (created, version, abstained)
    assert content.gave(reversed(labels))
    assert not content.gave([*labels, "another label"])


def test_an_id_with_any_character_changed_or_of_another_model_is_refused():
    [id] = new_ids(SECRET, 1.5e9, 1, [(False, False, 0)])
    assert read_id("cd" * 16, id) is None
    for at, character in enumerate(id):
        assert read_id(SECRET, id[:at] + "AB"[character == "A"] + id[at + 1 :]) is None
    assert not any(read_id(SECRET, other) for other in ("", id[:-1], f"{id}\n", "é" * 49))
