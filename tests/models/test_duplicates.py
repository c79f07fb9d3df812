import random
import string

import pytest

from headwater_models.duplicates import copy_groups, copy_key


def random_texts(count, words=10):
    generator = random.Random(0)
    vocabulary = ["".join(generator.choices(string.ascii_lowercase, k=5)) for _ in range(300)]
    return [" ".join(generator.choices(vocabulary, k=words)) for _ in range(count)]


@pytest.mark.parametrize(
    "copy",
    [
        "café & crème, it's good.",
        "  CAFE\u0301 &amp; CREME it\u2019s\ngood!!! ❤\ufe0f",
        "“\uff43afé crème”—its go\u200bod",
    ],
)
def test_the_key_ignores_case_spacing_punctuation_accents_and_encoding(copy):
    assert copy_key(copy) == copy_key("cafe creme its good")


@pytest.mark.parametrize(
    ("first", "second"),
    [(":)", ":("), ("😀", "😡"), ("room 1", "room 2"), ("किल", "काल"), (("a", "b"), ("a b", None))],
)
def test_different_texts_have_different_keys(first, second):
    assert copy_key(first) != copy_key(second)


def test_the_order_of_a_pair_does_not_matter():
    assert copy_key(("a", "b")) == copy_key(("B.", "a"))
    assert copy_groups([("a", "b"), "c", ("b", "a"), ("c", None)]) == [0, 1, 0, 1]


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text + ".",
        lambda text: "Re: " + text,
        lambda text: text + " #4711",
        lambda text: text[:20] + text[21:],
        lambda text: text.rsplit(maxsplit=1)[0],
    ],
)
def test_a_near_copy_joins_its_original_and_no_other_text(edit):
    texts = random_texts(200, words=12)
    assert copy_groups(texts + [edit(text) for text in texts]) == 2 * list(range(200))


def test_texts_from_one_template_stay_apart():
    texts = [f"The parcel with the number {n} has not arrived at my address" for n in range(100)]
    groups = copy_groups(texts)
    assert max(map(groups.count, groups)) <= 10


def test_no_texts_and_empty_texts_are_grouped():
    assert (copy_groups([]), copy_groups(["", "a", " "])) == ([], [0, 1, 0])
