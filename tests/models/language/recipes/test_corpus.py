import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from headwater_models.language.recipes import vocabulary
from headwater_models.language.recipes.corpus import (
    Document,
    split,
)
from headwater_models.language.recipes.examples import (
    Example,
    causal_examples,
    encode,
    split_into_blocks,
    truncate_pair,
)
from headwater_models.language.recipes.vocabulary import learn_tokenizer, learned_special_tokens

LINES = [f"Line {number} of the text.\n" for number in range(1000)]
prose = st.text("ab \n\té😀'", min_size=1, max_size=300).filter(str.strip)
shares = st.sampled_from([None, 0.0, 0.1, 0.4])


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    text = "ab  ab\n\nba 😀 é'a\n\n\n" * 20
    return learn_tokenizer([text], "subword", 300, 64, tmp_path_factory.mktemp("tokens"))[0]


@given(prose, shares, shares)
def test_a_running_text_is_split_in_order_and_always_has_something_to_train_on(text, dev, test):
    corpus = split([Document(text)], continuous=True, dev=dev, test=test)
    assert corpus.train[0].text.strip()
    rejoined = "".join(document.text for document in corpus.train + corpus.dev + corpus.test)
    assert "".join(rejoined.split()) == "".join(text.split())


def test_a_running_text_is_cut_between_lines():
    corpus = split([Document("".join(LINES))], continuous=True, dev=None, test=None)
    assert corpus.test == [Document("".join(LINES[950:]))]
    assert corpus.dev == [Document("".join(LINES[900:950]))]


def test_a_row_keeps_its_split_as_the_file_grows_and_duplicates_stay_together():
    rows = [Document(line) for line in LINES]
    small = split(rows[:500], continuous=False, dev=None, test=None)
    large = split(rows + rows, continuous=False, dev=None, test=None)
    assert set(small.test) < set(large.test)
    assert set(small.train) < set(large.train)
    assert not set(large.train) & set(large.dev + large.test)
    assert 60 < len(large.test) < 140


@given(st.lists(st.sampled_from(["ab", " ", "\n", "\n\n", " 😀", " é'a"]), max_size=80))
def test_tokenizing_in_pieces_gives_the_tokens_of_the_whole(tokenizer, parts):
    text = "".join(f"{part} b" for part in parts)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(vocabulary, "PIECE_CHARACTERS", 12)
        [ids] = encode([text], tokenizer)
    assert ids.tolist() == tokenizer.encode(text, special=False).ids
    assert tokenizer.decode(ids.tolist()) == text


@given(prose, st.integers(8, 40))
def test_blocks_predict_every_token_once(tokenizer, text, size):
    [whole] = causal_examples([Document(text)], tokenizer, learned_special_tokens(), ended=True)
    cut = list(split_into_blocks([whole], size, tokenizer, 0))
    assert np.array_equal(np.concatenate([block.ids[1:] for block in cut]), whole.ids[1:])
    assert all(2 <= len(block.ids) <= size for block in cut)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(8, 50))
def test_a_shortened_pair_keeps_its_start_its_separator_and_some_output(given_, wanted, size):
    ids = np.array([0] + [7] * given_ + [2, 3] + [9] * wanted, np.int32)
    pair = truncate_pair(Example(ids, given_ + 3), size, learned_special_tokens([2, 3]))
    assert len(pair.ids) == min(size, len(ids))
    assert pair.ids[[0, pair.first - 2, pair.first - 1, pair.first]].tolist() == [0, 2, 3, 9]
