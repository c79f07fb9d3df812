from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headwater_models.regression.design.formula import parse
from headwater_models.regression.design.sample import Sample
from headwater_models.regression.design.terms import Factor, Specification, label
from headwater_models.regression.design.tokens import FormulaError
from headwater_models.regression.design.variables import Variable

PIECES = [
    *"~+-*:^().,=|/`\"'\\ 012",
    *("a", "b", "y", "`a b`", "**", "50", "1e9", "2.5", "٣", "²", "TRUE", "raw", "ref", "degree"),
    *("poly(", "factor(", "I(", "log(", "scale(", "text(", "offset(", "%in%"),
    *("ns(", "exp(", "||", "(1|", ">", "==", "&", ".5", "a)", "I(a", "^2)", "+b)", ",2)"),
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
        (
            "I(a/b) + log(a+1) + I(exp(-a)) + I(a*b)",
            ["I(a/b)", "log(a + 1)", "exp(-a)", "I(a * b)"],
        ),
        ("ns(log(a), df = 3):b + scale(a - b)", ["ns(log(a), 3):b", "scale(a - b)"]),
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
        ("y ~ a + 1|subject", "brackets of its own"),
        ("y ~ a:(1|subject)", "brackets of its own"),
        ("y ~ (1 + (1|a)|b)", "brackets of its own"),
        ("y ~ (1|a + b)", "crossed groups"),
        ("y ~ (0|a)", "empty"),
        ("y ~ s(a)", r"s\(\) is not supported.*ns\(x, 4\)"),
        ("y ~ ns(a, knots = 3)", "degrees of freedom"),
        ("y ~ __import__('os').system('true')", r"__import__\(\) is not supported"),
        ("y ~ a^2", r"I\(x\^2\)"),
        ("y ~ a/b", r"Nesting.*I\(a/b\)"),
        ("y ~ I(scale(a) * 2)", "cannot be used in arithmetic"),
        ("y ~ factor(a + b)", "cannot be applied"),
        ("y ~ I(g == 'a')", "no text in quotes"),
        ("y ~ I(1 + 2)", "constant"),
        ("y ~ I(" + "a + " * 2000 + "a)", "limit on arithmetic"),
        ("y ~ I(" + "-" * 2000 + "a)", "nested brackets"),
        ("dead/n ~ a", "`trials`"),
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


@pytest.mark.parametrize(
    ("right", "written"),
    [
        ("x + (1|g)", "x + (1 | g)"),
        ("(x|g) + (0 + z|h)", "(1 + x | g) + (0 + z | h)"),
        ("0 + x + (x * z - 1|g)", "0 + x + (0 + x + z + x:z | g)"),
        ("(x + z||g)", "(1 | g) + (0 + x | g) + (0 + z | g)"),
        ("(1|a/b/c)", "(1 | a) + (1 | b:a) + (1 | c:b:a)"),
        ("(I(x > 0 | z > 0)|a:`b c`)", "(1 + I(x > 0 | z > 0) | a:`b c`)"),
    ],
)
def test_random_effects_expand_as_in_lme4(right, written):
    assert parse(f"y ~ {right}").formula == f"y ~ {written}"
    assert parse(f"y ~ {written}") == parse(f"y ~ {right}")


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(a - b - 1)", lambda a, b: a - b - 1),
        ("I(-a^2 + a/b * 1e-1)", lambda a, b: -(a**2) + a / b * 0.1),
        ("I(a^b^.5 * 2^-a)", lambda a, b: a**b**0.5 * 2**-a),
        ("I(I(a + b) * I(a^2)^3)", lambda a, b: (a + b) * a**6),
        ("log(log(a + 1)^2)", lambda a, b: np.log(np.log(a + 1) ** 2)),
        ("I((a - 2) * (a > 2 & b <= 4))", lambda a, b: (a - 2) * ((a > 2) & (b <= 4))),
        ("abs(sqrt(a) - b)", lambda a, b: abs(a**0.5 - b)),
    ],
)
def test_arithmetic_has_the_precedence_of_r_and_keeps_missing_values(term, expected):
    a, b = np.array([1, 3, 2.5, np.nan]), np.array([2.0, 4, 5, 1])
    sample, parsed = Sample(np.arange(4), {"a": a, "b": b}), parse(f"y ~ {term}")
    for specification in (parsed, parse(parsed.formula)):
        values = Variable.of(specification.terms[0][0]).values(sample)
        np.testing.assert_allclose(values, expected(a, b), rtol=1e-14)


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
