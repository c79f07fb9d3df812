import re

import numpy as np
import pytest
from markdown_it import MarkdownIt

from headwater_models.regression.reports import report
from headwater_models.regression.results import Dropped
from tests.support.regressions import fit, mixed_table

LEVELS = ["0", r"\input{x}$&%_#^~", "<b>a|b</b>", "[x](y) *z* `c`", "two\nlines"]


@pytest.fixture(scope="module")
def awkward():
    return fit(mixed_table(40).assign(g=np.resize(LEVELS, 40)), "y ~ g")


def test_text_has_a_row_for_each_term_and_never_a_zero_p():
    x = np.arange(200)
    lines = report({"": fit({"x": x, "y": 3 * x + 0.01 * (x % 2)}, "y ~ x")}, "text").splitlines()
    assert lines[1].split()[:4] == ["Term", "Estimate", "Std.", "error"]
    assert lines[4].split()[:2] == ["x", "3.000"]
    assert re.fullmatch(r"\d\.\d\de-\d{3}", lines[4].split()[4])


def test_fits_side_by_side_share_rows():
    data = mixed_table(200)
    fits = {"small": fit(data, "y ~ z"), "large": fit(data, "y ~ z + x")}
    rows = {line.split()[0]: line.split()[1:] for line in report(fits, "text").splitlines()}
    assert rows["Term"] == ["small", "large"] and rows["n"] == ["200", "200"]
    assert rows["x"] == [f"{fits['large'].coefficients[2].estimate:#.4g}***"]


@pytest.mark.parametrize("count", [1, 2])
def test_names_stay_text_in_markdown(awkward, count):
    text = report(dict.fromkeys(["_a_", "- b"][:count], awkward), "markdown")
    tokens = MarkdownIt().enable("table").parse(text)
    spans = [child for token in tokens for child in token.children or []]
    assert {span.type for span in spans} == {"text"}
    assert {f"g[{level}]" for level in LEVELS[1:4]} <= {span.content for span in spans}


def test_names_stay_text_in_latex(awkward):
    text = report({"": awkward}, "latex")
    rows = [line for line in text.splitlines() if line.endswith(r"\\")]
    assert len(rows) == 6 and {len(re.findall(r"(?<!\\)&", row)) for row in rows} == {6}
    assert r"\input" not in text and not re.search(r"(?<!\\)[$%_#^~]", text)


@pytest.mark.parametrize("style", ["latex", "markdown"])
@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ x + twin", {}, "Terms marked n/a are constant or collinear"),
        ("y ~ 0 + x", {"cluster": "g"}, "few clusters"),
        ("y ~ x + z", {"selection": {}}, "forward selection"),
        ("h ~ x", {"family": "binomial", "penalty": {}}, "Ridge estimates"),
    ],
)
def test_a_table_for_a_paper_has_notes_that_name_no_field(style, formula, options, words):
    result = fit(mixed_table(40).assign(twin=lambda d: 2 * d.x), formula, **options)
    dropped = [Dropped(reason="missing", column="x", count=3, rows=[1, 2, 3])]
    text = report({"": result.model_copy(update={"dropped": dropped})}, style)
    assert "3 of 43 observations were excluded: 3 with a missing value of x." in text
    assert words in text and "`" not in text and "textasciigrave" not in text
