"""Spans equal those of transformers' pipeline, and long texts lose none."""

from dataclasses import replace

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from headwater.taggers.huggingface import entities
from headwater_models.tagger.model import Tagger, read_words
from headwater_models.tagger.spans import Span, TaggedText, runs
from headwater_models.tagger.windows import WordTags, join, windows_of
from headwater_models.tagger.words import (
    Words,
    each_token,
    is_inside_word,
    joining_symbols,
    trained_words,
    write_word_tokenizer,
)
from headwater_models.transformer.tokenizer import Tokenizer
from tests.support.taggers import TAGS, save_tagger

TEXTS = [
    "the quick brown fox, parked in Paris.",
    "😀 Hello  (paris)\nzebras 👨‍🚒x",
    " cafe\u0301 naïve 東京 [SEP] </s> no ",
    "",
]
pytestmark = pytest.mark.filterwarnings("ignore:Tokenizer does not support real words")


@torch.no_grad()
def answers(tagger, text, strategy):
    by_word = strategy not in ("none", "simple")
    [words] = tagger.words([text], None if by_word else each_token)
    windows = list(windows_of(words, tagger.max_tokens))
    found = tagger.window_tagger(strategy if by_word else "first")(windows) if windows else []
    return list(entities(tagger, words, join(windows, found), strategy, ["O"]))


def assert_same(found, expected):
    assert found == [one | {"score": pytest.approx(one["score"], abs=1e-4)} for one in expected]


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta", "gpt2", "modernbert"])
def test_every_strategy_gives_the_pipelines_entities(tiny, tmp_path, family):
    tags = [*TAGS, "S-LOC", "E-PER", "MISC"]
    tagger = Tagger.load(save_tagger(tmp_path, tiny, family, tags))
    pipeline = transformers.pipeline("token-classification", str(tmp_path), device="cpu")
    assert answers(tagger, TEXTS[0], "first")
    for strategy in ("first", "none", "simple", "average", "max"):
        for text in TEXTS if family != "gpt2" else TEXTS[:-1]:  # it fails on no tokens
            assert_same(
                answers(tagger, text, strategy), pipeline(text, aggregation_strategy=strategy)
            )


@pytest.mark.pretrained
@pytest.mark.slow
def test_a_real_tagger_gives_the_pipelines_spans():
    from headwater.storage import hub

    folder = hub.fetch("dslim/bert-base-NER", None, offline=False)
    pipeline = transformers.pipeline("ner", str(folder), aggregation_strategy="first", device="cpu")
    tagger, text = (
        Tagger.load(folder),
        "🎉 Wolfgang Schäuble-O'Neill left Łódź for Acme Corp. in New York.",
    )
    assert_same(answers(tagger, text, "first"), pipeline(text))
    # Late in a full window this model makes mistakes, as it does in transformers.
    sentence = "I met Angela Merkel in New York City. "
    assert_same(answers(tagger, sentence * 46, "first"), pipeline(sentence * 46))
    [spans] = replace(tagger, max_tokens=128).predict([sentence * 70], lambda _: None)
    assert [(span.end - span.start, span.label) for span in spans] == [
        (13, "PER"),
        (13, "LOC"),
    ] * 70


@pytest.mark.parametrize("family", ["bert", "roberta", "xlm-roberta", "llama"])
def test_a_trained_tokenizer_reads_ordinary_text_as_it_reads_conll_tokens(tiny, tmp_path, family):
    base = save_tagger(tmp_path / "base", tiny, family)
    folder = tmp_path / "trained"
    folder.mkdir()
    (folder / "config.json").write_bytes((base / "config.json").read_bytes())
    write_word_tokenizer(base, folder, "", lowercase=True)
    tokens = ["Paris", "😀", "(", "the", "fox", "'", "s", ")", ",", "a12", "東", "京", "."]
    texts = ["Paris😀 (the\nfox's),  a12東京.", " ".join(tokens).lower()]
    ordinary, spaced = read_words(Tokenizer.load(folder), texts, trained_words)
    assert ordinary.ids == spaced.ids
    extents = [ordinary.extent(at, at + 1) for at in range(len(ordinary.firsts))]
    assert [texts[0][start:end] for start, end in extents] == tokens
    inside = {at for start, end in extents for at in range(start + 1, end)}
    assert {at for at in range(len(texts[0]) + 1) if is_inside_word(texts[0], at)} == inside


@pytest.mark.parametrize("base", ["tiny-bert", "tiny-roberta"])
def test_a_symbol_joins_a_word_unless_spans_start_after_it(tiny, tmp_path, base):
    text = "@ann_lee sent #ab1 to b@c"
    assert joining_symbols([TaggedText(text, ())] * 9) == ""
    joiners = joining_symbols([TaggedText(text, (Span(15, 18, "ORDER"),))] * 10)
    write_word_tokenizer(tiny[base], tmp_path, joiners, lowercase=False)
    [words] = read_words(Tokenizer.load(tmp_path, context=64), [text], trained_words)
    found = [text[slice(*words.extent(at, at + 1))] for at in range(len(words.firsts))]
    assert found == ["@ann_lee", "sent", "#", "ab1", "to", "b", "@", "c"]


def words_of(sizes):
    firsts = [1 + sum(sizes[:at]) for at in range(len(sizes))]
    ids = list(range(sum(sizes) + 2))
    return Words("", ids, None, [(0, 0)] * len(ids), range(1, len(ids) - 1), firsts)


@given(st.lists(st.sampled_from([1, 1, 1, 2, 3, 50]), min_size=1), st.integers(3, 40))
def test_windows_fit_and_give_every_word_one_tag(sizes, limit):
    words = words_of(sizes)
    windows = list(windows_of(words, limit))
    assert all(len(window) <= limit for window in windows)
    assert {(one.segment.ids[0], one.segment.ids[-1]) for one in windows} == {(0, words.ids[-1])}
    firsts = [[one.segment.ids[row] for row in one.segment.rows] for one in windows]
    assert join(windows, [WordTags(["O"] * len(ids), ids) for ids in firsts]).probs == words.firsts


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 4)), min_size=20, max_size=40))
def test_no_span_is_cut_though_each_window_misreads_its_edges(layout):
    true = [tag for gap, size in layout for tag in ["O"] * gap + ["B-X"] + ["I-X"] * (size - 1)]
    windows = list(windows_of(words_of([1] * len(true)), 38))
    found = []
    for window in windows:
        first, stop = window.first_word, window.first_word + len(window.segment.rows)
        tags = true[first:stop]
        tags[0] = tags[0].replace("I-", "B-")
        tags[-1] = tags[-1] if stop == len(true) else "O"
        found.append(WordTags(tags, [1.0] * len(tags)))
    assert list(runs(join(windows, found).tags)) == list(runs(true))
