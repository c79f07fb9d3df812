import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer

from headwater_models.classifier.data.word_features import KIND_WEIGHTS, Features, Vocabulary


def keys(text):
    return Features.of([text]).keys.tolist()


def runs(text):
    return [f" {text} "[at : at + 4] for at in range(len(text) - 1)]


def test_the_weights_are_scikit_learns_tf_idf_for_each_kind_of_feature():
    texts = ["my card is lost", "is my card here", "top up my account", "lost lost card"] * 2
    features = Features.of(texts)
    ours = Vocabulary.of(features, 1000).weigh(features)[0].toarray()
    kinds = {}, {"ngram_range": (2, 2)}, {"analyzer": runs}
    theirs = np.hstack(
        [
            weight * TfidfVectorizer(binary=True, **kind).fit_transform(texts).toarray()
            for weight, kind in zip(KIND_WEIGHTS, kinds, strict=True)
        ]
    )
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours @ ours.T, theirs @ theirs.T, atol=1e-5)


@given(st.lists(st.text(max_size=30), max_size=6))
def test_a_texts_features_do_not_depend_on_its_neighbours(texts):
    together = Features.of(texts)
    assert [together.take([at]).keys.tolist() for at in range(len(texts))] == list(map(keys, texts))


def test_a_stored_hash_is_the_polynomial_of_its_characters():
    base = 0x9E3779B97F4A7C15
    polynomial = sum(ord(letter) * base ** (at + 1) for at, letter in enumerate(" card "))
    assert keys("Card")[0] == polynomial % 2**64 >> 22


def test_scripts_without_spaces_are_read_by_character_and_vowel_signs_stay_in_their_word():
    assert keys("我的卡丢了。") == keys("我 的 卡 丢 了 。")
    assert keys("บัตร") == keys(" ".join("บัตร"))
    assert keys("किताब") != keys(" ".join("किताब"))
