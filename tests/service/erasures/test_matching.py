"""Which texts hold a string, and the repair of row numbers."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from headwater.erasures.matching import ERASED, ERASED_MESSAGE, Search
from headwater.erasures.row_numbers import Removal


@pytest.mark.parametrize(
    ("string", "text", "found"),
    [
        ("José Núñez", "from JOSE\u0301\n  NU\u0301N\u0303EZ.", True),
        ("straße", "STRASSE 5", True),
        ("ab12", "ＡＢ１２", True),
        ("lovelace", "love\u00adlace", True),
        ("José", '{"name": "Jos\\u00e9"}', True),
        ("a.c%", "abcd", False),
        (" ann ", "planning", False),
        ("José", "Jose", False),
    ],
)
def test_case_form_and_spacing_are_ignored(string, text, found):
    assert Search(string).is_in(text) == found
    assert Search(string).in_cells(pl.Series([text, None])).tolist() == [found, False]


@given(st.text("aA é\n\t\x1cß", min_size=1, max_size=3), st.lists(st.text("aAb é\n\t\x1cSs")))
def test_a_column_matches_as_its_cells_do_and_a_literal_copy_always_does(string, texts):
    search = Search(string)
    found = search.in_cells(pl.Series(texts, dtype=pl.String)).tolist()
    assert found == list(map(search.is_in, texts))
    assert all(one for one, text in zip(found, texts, strict=True) if string in text)


def test_whole_numbers_match_by_their_digits_and_fractions_by_their_value():
    search = Search("5551234")
    assert search.in_cells(pl.Series([4155551234, 7])).tolist() == [True, False]
    assert search.in_cells(pl.Series([0.5551234, 5551234.0])).tolist() == [False, True]


def test_a_string_is_found_across_the_lines_of_a_running_text():
    lines = ["dear Ada", None, "  Lovelace, hello", "Ada", "Byron", "ada lovelace"]
    found = Search("Ada Lovelace").across_lines(lines)
    assert found.tolist() == [True, False, True, False, False, True]


def test_json_keeps_its_fields_and_ids_and_loses_quotes_that_are_cut_short():
    text, id = "A message that is longer than a quote, by abcd", "ds_" + "abcd" * 5
    (search := Search("abcd")).add_found([text])
    value = {"abcd": [id, "ABCD"], "Of abcd": 1, "message": f"Skipped `{text[:40]}…`."}
    assert search.without(value) == {"abcd": [id, ERASED], ERASED: 1, "message": ERASED_MESSAGE}


@given(st.sets(st.integers(1, 12)))
def test_row_numbers_follow_their_rows(removed):
    left = [row for row in range(1, 13) if row not in removed]
    repaired = Removal(sorted(removed)).in_json([{"row": n, "was": n} for n in range(1, 13)])
    assert repaired == [{"row": new, "was": old} for new, old in enumerate(left, 1)]
