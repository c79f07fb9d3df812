"""Delimited files whose rows are not all plain data: each gives the clean table, or a refusal."""

import csv
import io
import random

import pytest

from headwater.errors import InvalidError
from headwater.tables import delimited
from tests.support.tables import notices, values

HEADER, BODY = "shop,x,y\n", "a,1,5\nb,2,4\nc,3,4\nd,4,2\n"
TABLE = {"shop": ["a", "b", "c", "d"], "x": [1, 2, 3, 4], "y": [5, 4, 4, 2]}
QUALTRICS_IDS = ",".join(['"{""ImportId"":""Q""}"'] * 3) + "\n"
LONG_BODY = BODY * 300  # longer than the rows that the `csv` module always parses


def refusal(read, file, **options):
    with pytest.raises(InvalidError) as caught:
        read(file, **options)
    assert caught.value.param in caught.value.message
    return caught.value.code, caught.value.param


@pytest.mark.parametrize(
    ("file", "notice"),
    [
        ("# exported today\n" * 80 + HEADER + BODY, "comments_skipped"),
        ("# a, b, c, d\n#\n" + HEADER + "# units: none\n" + BODY + "#end\n", "comments_skipped"),
        (HEADER + BODY.replace("c,", "# checked, twice, today\nc,"), "comments_skipped"),
        (HEADER + BODY.replace("c,", "# note,,\nc,"), "comments_skipped"),
        (HEADER + "Which shop?,How many?,How good?\n" + BODY, "subheader_skipped"),
        (HEADER + "Shop name,Age in years,Income\n" + BODY, "subheader_skipped"),
        (HEADER + "----,-,-\n" + BODY, "subheader_skipped"),
        (HEADER + ",cm,cm\n" + BODY, "subheader_skipped"),
        (HEADER + ",(count),\n" + BODY, "subheader_skipped"),
        (HEADER + "Shop,Age?,Rating?\n,Response,Other\n" + BODY, "subheader_skipped"),
        (HEADER + "Shop,x,y\n" + QUALTRICS_IDS + BODY, "subheader_skipped"),
        (HEADER + BODY.replace("c,", "\ufeff" + HEADER + "c,"), "header_repeated"),
    ],
)  # fmt: skip
def test_rows_that_are_not_data_are_left_out(read, file, notice):
    table = read(file)
    assert values(table) == TABLE
    assert notice in notices(table)


def test_question_texts_above_words_are_left_out_or_refused(read):
    body = "I liked it,yes\nIt was slow,no\nAll good,yes\nNever again,no\n"
    assert read("Q1,Q2\nTell us more,Would you return?\n" + body).rows == 4
    assert read("text,label\nHelp me,card not working\nHello,NA\nThanks,NA\n").rows == 3
    file = "Q1,Q2\nTell us more,Likelihood to return\n" + body
    assert refusal(read, file) == ("ambiguous_header", "skip_first")
    assert [read(file, skip_first=n).rows for n in (0, 1)] == [5, 4]


@pytest.mark.parametrize(
    "first", ["Why is it so?,rare,1,2", "a b,no,unknown,unknown", "a b,new,<0.5,<0.1", "a b,new,,"]
)
def test_an_unusual_first_row_is_still_data(read, first):
    body = "".join(f"text {i},{'yes' if i % 2 else 'no'},{i},{i * i}\n" for i in range(8))
    assert read(f"text,label,x,y\n{first}\n{body}").rows == 9


def test_cells_that_start_with_a_hash_are_data(read):
    texts = ["#happy day", "# 1 film of the year", "so very dull", "a fine film", "#sad"]
    file = "text,label\n" + "".join(f"{text},{at % 2}\n" for at, text in enumerate(texts))
    assert values(read(file))["text"] == texts
    assert values(read("#,colour\n#1,#ff0000\n#2,#00ff00\n"))["#"] == ["#1", "#2"]
    assert values(read("#id,label\nu,a\nv,b\n"))["#id"] == ["u", "v"]
    assert values(read("x,y\n1,2\n#N/A,3\n4,5\n6,7\n"))["y"] == [2, 3, 5, 7]


def test_a_row_that_may_be_commented_out_needs_the_option(read):
    assert values(read("x,y\n1,2\n#3,99\n4,5\n6,7\n")) == {"x": [1, 4, 6], "y": [2, 5, 7]}
    file = HEADER + BODY + "# e,5,99\n"
    assert refusal(read, file) == ("ambiguous_comment", "comments")
    assert [read(file, comments=choice).rows for choice in (True, False)] == [4, 5]
    assert values(read(HEADER + '# a,"b\n' + BODY, comments=True)) == TABLE


@pytest.mark.parametrize("line", ["# note", "# a, b, c", "# a, b, c, d", HEADER.strip()])
def test_a_late_comment_or_header_is_left_out(read, line):
    assert read(f"{HEADER}{LONG_BODY}{line}\n{BODY}").rows == 1204


@pytest.mark.parametrize(
    "file",
    [
        "x,z,y,w\n1,9,2,70\n2,8,4,71\n3,6,75\n4,7,8,72\n5,9,10.1,73\n",
        HEADER + BODY + "e,5\n",
        HEADER + "e,5\n" + BODY,
        HEADER + LONG_BODY + ",,\ne,5\n" + BODY,
        HEADER + BODY + "5,1\n" + BODY,
    ],
    ids=["middle", "last", "first", "late", "no name"],
)
def test_a_short_row_whose_cells_could_have_moved_is_refused(read, file):
    assert refusal(read, file) == ("ragged_row", "pad_rows")
    assert read(file, pad_rows=True).columns[-1].missing == 1


def test_a_short_row_that_can_only_lack_its_last_cells_is_read(read):
    table = read("x,y,note\n1,2,late\n3,4\n5,6\n7,8,redone\n")
    assert values(table) == {
        "x": [1, 3, 5, 7],
        "y": [2, 4, 6, 8],
        "note": ["late", None, None, "redone"],
    }


@pytest.mark.parametrize(
    "note",
    [
        "Source: survey, 2024",
        "Source: survey, 2024, 12, 3",
        "Data from the survey, wave two",
        "(4 rows)",
        "* estimated\nNote: a, b",
    ],
)
def test_a_footnote_adds_no_number(read, note):
    table = read(f"{HEADER}{BODY}\n{note}\n")
    assert [y for y in values(table)["y"] if y is not None] == TABLE["y"]
    assert [x for x in values(table)["x"] if x is not None] == TABLE["x"]


@pytest.mark.parametrize("last", ["e,5", "e,5,6,7"])
def test_skip_last_covers_rows_of_the_wrong_width(read, last):
    assert values(read(f"{HEADER}{BODY}{last}\n", skip_last=1)) == TABLE


@pytest.mark.parametrize(
    ("file", "rows"),
    [
        (BODY, 4),
        ("a,1.5\nb,2.5\nc,0.5\n", 3),
        ("2024-01-01,5\n2024-01-02,7\n2024-01-03,6\n", 3),
        ("a,2019,5\nb,2020,4\nc,2021,4\n", 3),
        ("a,1990,1995\nb,2001,2004\nc,1987,1999\n", 3),
        ("1,2,3\n4,9,2\n7,1,1\n", 3),
        ("ham\tSee you at six\nspam\tWin a prize now\nham\tOn my way\n", 3),
        ("Rents\n" + BODY, 4),
        ('a,"1,200.5"\nb,300\nc,900\n', 3),
        ("Thanks,pos\nNot at all good,neg\nA fine day,pos\n", 3),
    ],
)
def test_a_first_row_like_the_others_is_data(read, file, rows):
    table = read(file)
    assert (table.names[0], table.rows) == ("column_1", rows)


@pytest.mark.parametrize(
    ("header", "body"),
    [
        ("name,2019,2020", "u,1500,2500\nv,2600,1800\n"),
        ("name,2020", "u,1\nv,3\n"),
        ("2019,2020", "1.5,2.5\n3,4\n"),
        ("name,2019,2020", "u,$5,$6\nv,$7,$8\n"),
        ("name,25%,50%", "u,20,60\nv,30,40\n"),
        ("name,2024-01,2024-02", "u,1,2\nv,3,4\n"),
        ("item,1,2,3,4", "u,5,1,2,2\nv,3,4,4,1\n"),
        ("0,1,2", "0.5,1.5,0.1\n0.25,0.3,2.5\n"),
        ("text,spam", "Win a prize,spam\nSee you,ham\n"),
        ("sex,smoker", "f,smoker\nm,other\n" * 6),
    ],
)
@pytest.mark.parametrize("title", ["", "Results\n"])
def test_years_and_other_numbers_can_be_names(read, title, header, body):
    assert read(f"{title}{header}\n{body}").names == header.split(",")


def test_a_first_row_that_could_be_either_is_refused(read):
    file = "dose,100,250\na,1,2\nb,2,1\nc,2,3\n"
    assert refusal(read, file) == ("ambiguous_header", "header_row")
    assert [read(file, header_row=row).rows for row in (0, 1)] == [4, 3]


@pytest.mark.parametrize(
    "file",
    [
        '"x" "y"\n"1" 1.5 5\n"2" 2 4\n"3" 3 NA\n',
        '"x","y"\n"1",1.5,5\n"2",2,4\n"3",3,NA\n',
        '"x";"y"\n"Mazda RX4";1,5;5\n"Fiat 128";2;4\n"Valiant";3;NA\n',
        "x\ty\nu\t1.5\t5\nv\t2\t4\nw\t3\t\n",
        "x y\n1 1.5 5\n2 2 4\n3 3 NA\n",
    ],
)
def test_row_names_without_a_header_cell_get_their_own_column(read, file):
    found = values(read(file))
    assert list(found) == ["column_1", "x", "y"]
    assert (found["x"], found["y"]) == ([1.5, 2, 3], [5, 4, None])


def test_rs_quoted_texts_are_read_with_or_without_row_names(read):
    for names in (['"1" ', '"2" '], ["", ""]):
        file = '"text" "label"\n{}"Good, really" "pos"\n{}"Bad, sadly" "neg"\n'.format(*names)
        assert values(read(file))["text"] == ["Good, really", "Bad, sadly"]
    assert values(read('"x"\n"1" 5\n"2" 7\n'))["x"] == [5, 7]


def test_unquoted_decimal_commas_are_not_taken_for_row_names(read):
    file = "x,y\n1,2,5\n2,3,75\n3,4,5\n"
    with pytest.raises(InvalidError, match="row_names=true"):
        read(file)
    assert values(read(file, row_names=True))["y"] == [5, 75, 5]


TEXTS = ['"Stop, he said', "nothing here", 'a disk of 5"', "the end"]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("row", ["{text}\t{at}", "{at}\t{text}", "{text}\tother words {at}"])
def test_an_unquoted_tsv_loses_no_row(read, row, newline):
    lines = [row.format(text="text", at="n")]
    lines += [row.format(text=text, at=at) for at, text in enumerate(TEXTS)]
    assert values(read(newline.join(lines)))["text"] == TEXTS


@pytest.mark.parametrize("separator", "\t,;|")
def test_quotes_that_hide_rows_past_the_sample_are_refused(read, separator):
    texts = ["some words " * 20] * 1500 + [text.replace(",", "") for text in TEXTS]
    file = "".join(f"{a}{separator}{b}\n" for a, b in [("text", "n"), *((t, 1) for t in texts)])
    assert refusal(read, file) == ("ambiguous_quote", "quotes")
    assert [read(file, quotes=choice).rows for choice in (False, True)] == [1504, 1502]


@pytest.mark.parametrize("separator", "\t,;")
def test_real_multiline_cells_need_no_option(read, monkeypatch, separator):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 5000)
    rng, file = random.Random(0), io.StringIO()
    words = ["so,", "good", "5", "1,200", "\n", "pos", '"', "a;b", "#"]
    rows = [(f"it {' '.join(rng.choices(words, k=4))} is", str(n % 5)) for n in range(2000)]
    csv.writer(file, delimiter=separator, lineterminator="\n").writerows([("text", "n"), *rows])
    table = read(file.getvalue())
    assert list(zip(table.texts("text"), table.texts("n"), strict=True)) == rows
