"""CoNLL files upload as rows of text and spans, and no table is taken for one."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities

from headwater.errors import InvalidError

TOKENS = ['" Ann Lee met # in New York City', "#tag Rome , O 3"]
EXPECTED = [
    (TOKENS[0], [("Ann Lee", "PER"), ("New York City", "geo-loc")]),
    (TOKENS[1], [("Rome", "geo-loc")]),
]
SCHEMES = {
    "BIO": "O B-PER I-PER O O O B-L I-L I-L / O B-L O O O",
    "IOB1": "O I-PER I-PER O O O I-L I-L I-L / O I-L O O O",
    "BIOES": "O B-PER E-PER O O O B-L I-L E-L / O S-L O O O",
    "BILOU": "O B-PER L-PER O O O B-L I-L L-L / O U-L O O O",
    "IO": "O PER PER O O O L L L / O L O O O",
}


def conll(line="{word}\t{tag}", scheme="BIO", before="", gap=""):
    sentences = []
    for text, tags in zip(TOKENS, SCHEMES[scheme].split("/"), strict=True):
        tags = [tag[:-1] + "geo-loc" if tag[-1] == "L" else tag for tag in tags.split()]
        pairs = enumerate(zip(text.split(), tags, strict=True), 1)
        sentences.append(
            before + "".join(line.format(n=n, word=w, tag=t) + "\n" for n, (w, t) in pairs)
        )
    return f"{gap}\n".join(sentences)


def covered(table):
    rows = zip(table.texts("text"), map(json.loads, table.texts("spans")), strict=True)
    return [(text, [(text[s["start"] : s["end"]], s["label"]) for s in own]) for text, own in rows]


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(
    "form",
    [
        {},
        {"line": "{word} {tag}", "gap": " \t"},
        {"line": "{word}   {tag} ", "gap": "\n\n"},
        {"line": "{tag}\t{word}"},
        {"line": "{word} _ _ {tag}", "before": "# id 7\tdomain=en\n"},
        {"line": "{word} {tag}", "before": "# note\n# text = Vitamin O\n"},
        {"line": "{n}\t{word}\t{tag}\t-\t-", "before": "# sent_id = 1\n"},
        {"line": "{word}\t{tag}", "before": "-DOCSTART-\tO\n\n"},
    ],
    ids=str,
)
def test_every_scheme_and_layout_needs_no_option(read, scheme, form):
    content = conll(scheme=scheme, **form)
    for variant in (content, "\ufeff" + content.replace("\n", "\r\n").rstrip()):
        table = read(variant, name="train.tsv")
        assert (table.format, covered(table)) == ("conll", EXPECTED)


def test_of_several_columns_of_tags_the_entities_are_read_unless_another_is_named(read):
    content = conll("{word} NNP B-NP {tag}", before="-DOCSTART- -X- -X- O\n\n")
    table = read(content)
    assert covered(table) == EXPECTED
    assert [notice.code for notice in table.file_notices] == ["tag_column_chosen"]
    assert covered(read(content, tag_column=3))[1][1] == [(w, "NP") for w in TOKENS[1].split()]
    nested = conll("{n}\t{word}\t{tag}\tO").replace("York\tI-geo-loc\tO", "York\tI-geo-loc\tB-PER")
    assert covered(read(nested)) == EXPECTED


@given(st.lists(st.sampled_from(["O", *(f"{p}-{label}" for p in "BIES" for label in "XY")])))
def test_any_sequence_of_tags_gives_seqevals_spans(read, tags):
    tags = ["B-X", *tags]
    table = read("".join(f"w {tag}\n" for tag in tags), format="conll")
    spans = json.loads(table.texts("spans")[0])
    assert [(s["label"], s["start"] // 2, s["end"] // 2) for s in spans] == get_entities(tags)


@pytest.mark.parametrize(
    "content",
    [
        "name\tblood\nAnn\tO\nBob\tO\n\nCy\tA\nDi\tO\n",
        "word\ttag\nAnn\tB-PER\nLee\tI-PER\nran\tO\n",
        "Ann\t31\tO\nBob\t45\tA\nCy\t28\tO\nDi\t52\tO\n",
        "Ann\tB-12\nBob\tO\n\nCy\tI-95\n",
        "1.5\tO\n2.5\tO\n\n3.5\tH\n4\tO\n",
        "a good film\tO\na bad film\tO\n\nso dull\tB-movie\n",
        "Give me an O\nSo O\n\nThen we left\nfor the day\n",
    ],
)
def test_an_ordinary_table_or_text_is_not_taken_for_conll(read, content):
    assert read(content).format != "conll"


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_csv_writers_quotes_are_undone(read, quoting):
    rows = (line.partition("\t")[::2] for line in conll().splitlines())
    csv.writer(file := io.StringIO(), delimiter="\t", quoting=quoting).writerows(rows)
    assert covered(read(file.getvalue())) == EXPECTED


def test_options_decide_what_the_content_cannot(read):
    assert covered(read("word\ttag\n" + conll(), format="conll")) == EXPECTED
    assert read(conll(), format="text").format == "text"
    with pytest.raises(InvalidError, match="No column"):
        read("x,y\n1,2\n", format="conll")


@pytest.mark.parametrize(("line", "fault"), [("met", "has 1 column,"), ("met\tPER", "has no tag")])
def test_a_bad_line_is_named(read, line, fault):
    with pytest.raises(InvalidError, match=f"Line 20 of this CoNLL file {fault}"):
        read(conll() + "\n" + conll().replace("met\tO", line))
