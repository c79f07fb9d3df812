from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from headwater_models.errors import InputError
from headwater_models.transformer.tokenizer import Tokenizer


@pytest.fixture(scope="module")
def words(tiny):
    return Tokenizer.load(tiny["tiny-bert"])


@pytest.fixture(scope="module")
def oracle(tiny):
    return AutoTokenizer.from_pretrained(tiny["tiny-bert"])


@pytest.fixture(scope="module")
def byte_pairs(tiny):
    return Tokenizer.load(tiny["tiny-gpt2"])


@pytest.fixture(scope="module")
def sided(tiny, tmp_path_factory):
    """Ours and transformers', by `truncation_side`."""
    pairs = {}
    for side in ("left", "right"):
        folder = tmp_path_factory.mktemp(side)
        theirs = AutoTokenizer.from_pretrained(tiny["tiny-bert"], truncation_side=side)
        theirs.save_pretrained(folder)
        pairs[side] = Tokenizer.load(folder, context=64), theirs
    return pairs


def letters(count, first=0):
    return " ".join(chr(97 + (first + at) % 26) for at in range(count))


def test_offsets_count_code_points_of_the_callers_string(words, byte_pairs):
    text = "上海 a😀b"
    pieces = [text[start:end] for start, end in words.encode(text, special=False).offsets]
    assert pieces == ["上", "海", "a😀b"]
    spans = dict.fromkeys(byte_pairs.encode(text).offsets)
    assert "".join(text[start:end] for start, end in spans) == text


@given(st.text(st.characters(exclude_categories=["Cs"])))
def test_the_bytes_of_byte_level_tokens_join_to_the_text(byte_pairs, text):
    assert b"".join(map(byte_pairs.token_bytes, byte_pairs.encode(text).ids)) == text.encode()


def test_word_pieces_carry_their_leading_space(words):
    ids = words.encode("the cats", special=False).ids
    assert [words.token_bytes(id_) for id_ in ids] == [b" the", b" cat", b"s"]


@given(st.integers(1, 40), st.integers(0, 40), st.integers(5, 40))
def test_truncating_keeps_what_transformers_keeps(words, oracle, first, second, limit):
    text, pair = letters(first), letters(second, 7) or None
    expected = oracle(text, pair, truncation=True, max_length=limit)
    [fitted] = words.encode_windows(
        [(text, pair)], "truncate", limit=limit, offsets=bool(first % 2)
    )
    [window] = fitted.windows
    assert (window.ids, window.types) == (expected["input_ids"], expected["token_type_ids"])
    assert fitted.truncated == (len(oracle(text, pair)["input_ids"]) > limit)


@given(st.integers(1, 40), st.integers(1, 12), st.integers(16, 40), st.booleans(), st.booleans())
def test_other_truncation_rules_match_transformers(sided, first, second, limit, left, only_first):
    ours, theirs = sided["left" if left else "right"]
    text, pair = letters(first), letters(second, 7)
    rule = "only_first" if only_first else "longest_first"
    [found] = ours.variant(context=limit, only_first=only_first).encode_windows(
        [(text, pair)], "truncate"
    )
    assert found.windows[0].ids == theirs(text, pair, truncation=rule, max_length=limit).input_ids


@given(st.integers(1, 200), st.integers(3, 64))
def test_windows_fit_and_leave_no_token_out(words, count, limit):
    whole = words.encode(letters(count))
    [fitted] = words.encode_windows([letters(count)], "window", limit=limit)
    assert {span for window in fitted.windows for span in window.offsets} == set(whole.offsets)
    assert len(fitted.windows) == -(-count // (limit - 2)) and not fitted.truncated
    for window in fitted.windows:
        assert len(window) == min(limit, len(whole))
        assert (window.ids[0], window.ids[-1]) == (whole.ids[0], whole.ids[-1])


def test_roberta_reads_two_tokens_fewer_than_its_config_says(tiny, tmp_path):
    AutoTokenizer.from_pretrained(tiny["tiny-roberta"], model_max_length=999).save_pretrained(
        tmp_path
    )
    (tmp_path / "config.json").write_bytes((tiny["tiny-roberta"] / "config.json").read_bytes())
    tokenizer = Tokenizer.load(tmp_path)
    assert len(tokenizer.encode_windows([" the" * 62])[0].windows[0]) == 64
    with pytest.raises(InputError, match=r"65 tokens long.* at most 64"):
        tokenizer.encode_windows([" the" * 63])


def test_truncating_and_plain_calls_at_once_do_not_disturb_each_other(words):
    def length(call):
        if call % 2:
            return len(words.encode(letters(300)))
        return len(words.encode_windows([letters(300)], "truncate")[0].windows[0])

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(length, range(100))) == [64, 302] * 50


def test_a_large_request_keeps_its_order_and_names_the_text_at_fault(words):
    texts = [letters(50, first) + " " * 9000 for first in range(40)]
    assert words.encode_all(texts) == [words.encode(text) for text in texts]
    with pytest.raises(InputError, match=r"inputs\[40\] is 102 tokens"):
        words.encode_windows([*texts, letters(100)])


def test_a_decoders_empty_text_is_its_start_token(byte_pairs):
    assert byte_pairs.encode_windows([""])[0].windows[0].ids == [byte_pairs.bos_id]
