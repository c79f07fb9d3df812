from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headwater_models.regression.design.formula import FormulaError, parse
from headwater_models.regression.design.terms import Factor, Specification, label

PIECES = [
    *"~+-*:^().,=|/`\"'\\ 012",
    *("a", "b", "y", "`a b`", "**", "50", "1e9", "2.5", "٣", "²", "TRUE", "raw", "ref", "degree"),
    *("poly(", "factor(", "I(", "log(", "scale(", "text(", "offset(", "%in%"),
]


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("wt + factor(cyl) + poly(hp, 2) + wt:am", ["wt", "cyl", "poly(hp, 2)", "wt:am"]),
        ("a * b", ["a", "b", "a:b"]),
        ("(a + b + c)^2 - a:c", ["a", "b", "c", "a:b", "b:c"]),
        ("(a + b):c", ["a:c", "b:c"]),
        ("a:b + b:a + a:a", ["a:b", "a"]),
        (". - b", ["a", "c"]),
        ("I(a**2) + poly(scale(log(b)), 3, raw = TRUE)", ["a^2", "poly(scale(log(b)), 3)"]),
        ("`rain mm` + Höhe.m + 2nd + `a|b`", ["rain mm", "Höhe.m", "2nd", "a|b"]),
        ("1", []),
    ],
)
def test_formulas_expand_as_in_r(right, terms):
    assert list(map(label, parse(f"y ~ {right}", ["a", "y", "b", "c"]).terms)) == terms


@pytest.mark.parametrize("right", ["0 + a", "a - 1", "-1 + a", "a + 0", "a + -1"])
def test_the_intercept_can_be_removed(right):
    assert not parse(f"y ~ {right}").intercept


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("y ~ a + (1|subject)", "Random effects"),
        ("y ~ s(a)", r"s\(\) is not supported"),
        ("y ~ __import__('os').system('true')", r"__import__\(\) is not supported"),
        ("y ~ a^2", r"I\(x\^2\)"),
        ("y ~ I(a + b)", "no arithmetic"),
        ("y ~ a/b", "Nesting"),
        ("y ~ a + (1 + a|subject)", "Random effects"),
        ("y ~ I(wt/hp)", "no arithmetic.*as a column"),
        ("y ~ log(wt/hp)", "no arithmetic.*as a column"),
        ("y ~ I(1/hp)", "no arithmetic.*as a column"),
        ("y ~ I(hp^2/wt)", "no arithmetic.*as a column"),
        ("y ~ I(a > 1 | b > 1)", "no arithmetic.*as a column"),
        ("y ~ a + offset(log(n/1000))", "no arithmetic.*as a column"),
        ("y ~ I(a * b)", "write a:b"),
        ("y ~ I(a^0.5)", r"sqrt\(x\)"),
        ("log(y + 1) ~ a", "log1p"),
        ("dead/n ~ a", "successes out of trials"),
        ("cbind(dead, alive) ~ a", "successes out of trials"),
        ("y ~ poly(a, 1000000)", "limit on a degree"),
        ("y ~ poly(a, 2, raw = FALSE)", "orthogonal"),
        ("y ~ " + "(" * 5000 + "a", "nested brackets"),
        ("y ~ " + "*".join(f"v{i}" for i in range(40)), "limit"),
        ("y ~ " + '"\\' * 20_000, "never closed"),
        ("y ~ a +", "ends at character 7"),
        ("~ a", "column's name"),
    ],
    ids=lambda value: value[:30],
)
def test_unsupported_syntax_is_refused_by_name(formula, words):
    with pytest.raises(FormulaError, match=words):
        parse(formula)


def columns_of(specification):
    """Regardless of repeats: `a` and `I(a)` become one term only once a's type is known."""
    return {frozenset(factor.formula for factor in term) for term in specification.terms}


@settings(max_examples=300)
@given(st.text() | st.lists(st.sampled_from(PIECES)).map(lambda parts: "y~" + "".join(parts)))
def test_the_parser_raises_only_its_own_error_and_reads_what_it_writes(formula):
    parsed = None
    with suppress(FormulaError):
        parsed = parse(formula, ["a", "b"])
    assert parsed is None or columns_of(parse(parsed.formula)) == columns_of(parsed)


@given(st.text(min_size=1), st.text())
def test_any_name_and_level_can_be_written(name, level):
    written = Specification(Factor("y"), ((Factor(name, "category", reference=level),),))
    assert parse(written.formula) == written
