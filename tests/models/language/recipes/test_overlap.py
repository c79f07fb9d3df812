import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from headwater_models.language.recipes import overlap
from headwater_models.language.recipes.corpus import Document, line_hash, split
from headwater_models.language.recipes.overlap import fingerprints, separate, unseen, without_copies
from tests.support.training import prose

LINES = prose(400)
COPIES = {
    "the file twice": LINES * 2,
    "the file ten times": LINES * 10,
    "shuffled": random.Random(0).sample(LINES * 2, 800),
    "case and punctuation": LINES + [f"{line.strip().upper()}!\n" for line in LINES],
    "a prefix": LINES + [f"Re: {line}" for line in LINES],
}


def no_progress(fraction):
    pass


def separated(documents, continuous):
    return separate(split(documents, continuous=continuous, dev=None, test=None), no_progress)


def originals(documents):
    """Which of LINES the documents hold, in any of the forms above."""
    text = "".join(document.input or document.text for document in documents).lower()
    return {line for line in LINES if line.strip() in text}


@pytest.mark.parametrize("form", ["running text", "rows", "pairs"])
@pytest.mark.parametrize("copies", COPIES)
def test_no_two_splits_hold_copies_of_one_line(copies, form, monkeypatch):
    monkeypatch.setattr(overlap, "BATCH_UNITS", 500)
    lines = COPIES[copies]
    documents = {
        "running text": [Document("".join(lines))],
        "rows": [Document(line) for line in lines],
        "pairs": [Document("an output", line) for line in lines],
    }[form]
    corpus = separated(documents, form == "running text")
    train, dev, test = map(originals, (corpus.train, corpus.dev, corpus.test))
    assert not (train & test or train & dev or dev & test)
    assert train | dev | test == set(LINES)
    assert len(test) >= 10 and len(dev) >= 10 and len(train) >= 270


def test_a_text_without_line_breaks_is_compared_by_passages():
    text = "".join(LINES).replace("\n", " ")
    corpus = separated([Document(f"{text} and so again {text}")], continuous=True)
    assert len(originals(corpus.test)) > 30
    assert len(originals(corpus.test) & originals(corpus.train)) <= 2  # where the split cuts


def test_short_lines_are_copies_only_where_they_are_much_of_the_text():
    play = "".join(f"{'ROMEO' if at % 2 else 'JULIET'}:\n{line}\n" for at, line in enumerate(LINES))
    drawn = split([Document(play)], continuous=True, dev=None, test=None)
    assert separate(drawn, no_progress) == drawn
    names = "".join(f"name {number}\n" for number in range(400))
    corpus = separated([Document(names * 2)], continuous=True)
    test = set(corpus.test[0].text.splitlines())
    assert test and not test & set(corpus.train[0].text.splitlines())


def test_a_text_of_a_few_lines_repeated_is_all_training_text():
    text = "".join(LINES[:3]) * 50
    corpus = separated([Document(text)], continuous=True)
    assert (corpus.test, corpus.dev, len(corpus.train[0].text)) == ([], [], len(text))


@given(st.text("ab .\n。", min_size=1, max_size=200).filter(str.strip), st.integers(1, 30))
def test_any_text_keeps_something_to_train_on_and_gains_nothing(text, times):
    corpus = separate(
        split([Document(text * times)], continuous=True, dev=0.2, test=0.2), no_progress
    )
    assert corpus.train[0].text.strip()
    assert sum(len(d.text) for d in corpus.train + corpus.dev + corpus.test) <= len(text) * times


@pytest.mark.parametrize("continuous", [True, False])
def test_seen_lines_are_left_out_of_a_test_text(continuous):
    def documents(lines):
        return [Document("".join(lines))] if continuous else [Document(line) for line in lines]

    trained, new = documents(LINES[20:40]), documents(LINES[:20] + LINES[40:60])
    test = documents(LINES[:20] + [line.title() for line in LINES[20:40]] + LINES[40:60])
    assert without_copies(test, trained, continuous, no_progress) == new
    assert unseen(test, fingerprints(trained, no_progress), continuous) == new
    stored_by_an_older_release = np.sort([line_hash(line) for line in LINES[20:40]])
    assert unseen(documents(LINES[:60]), stored_by_an_older_release, continuous) == new
