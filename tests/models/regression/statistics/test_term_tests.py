import numpy as np
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from statsmodels.stats.anova import anova_lm

from tests.support.regressions import fit, mixed_table

DATA = mixed_table(150).assign(k=lambda d: np.where(d.w > 1.4, "p", "q"), firm=np.arange(150) % 40)
RENAMED = DATA.replace({"a": "z", "off": "up", "p": "r"})  # every reference level changes


def statistics(result):
    return {test.term: (test.statistic, test.df) for test in result.term_tests}


def assert_same(ours, theirs, rel=1e-7):
    assert ours.keys() == theirs.keys()
    for term, figures in theirs.items():
        assert ours[term] == approx(figures, rel=rel), term


def test_a_main_effect_is_tested_over_all_levels_of_the_other_factor():
    data = {"a": ["drug"] * 6 + ["placebo"] * 6, "b": list("fffmmm") * 2}
    ours = fit(data | {"y": [5, 6, 7, 11, 12, 13, 5, 6, 7, 5, 7, 6]}, "y ~ a * b")
    assert [test.statistic for test in ours.term_tests] == approx([27, 27, 27])


@pytest.mark.parametrize("errors", ["classical", "HC0", "HC3"])
@pytest.mark.parametrize("right", ["g * h", "g * x + z", "g * h * x", "x * z + h", "g + g:x"])
def test_linear_tests_match_anova_lm(right, errors):
    robust = None if errors == "classical" else errors.lower()
    table = anova_lm(smf.ols(f"y ~ {right}", DATA).fit(), typ=2, robust=robust)[:-1]
    ours = fit(DATA, f"y ~ {right}", standard_errors=errors)
    assert_same(statistics(ours), {term: (row.F, row.df) for term, row in table.iterrows()})
    p_values = {test.term: test.p_value for test in ours.term_tests}
    assert p_values == approx(table["PR(>F)"].to_dict(), rel=1e-6, abs=0)


@pytest.mark.parametrize("errors", [{}, {"standard_errors": "HC0"}, {"cluster": "firm"}])
@pytest.mark.parametrize(
    ("family", "response"), [("binomial", "event"), ("poisson", "count"), ("multinomial", "kind")]
)
def test_likelihood_tests_are_differences_of_wald_statistics(family, response, errors):
    formula = f"{response} ~ g * z"
    model = {"binomial": smf.logit, "poisson": smf.poisson, "multinomial": smf.mnlogit}[family]
    options = {"cov_type": errors.get("standard_errors", "nonrobust")}
    if "cluster" in errors:
        groups = {"groups": DATA.firm.values, "use_correction": False}
        options = {"cov_type": "cluster", "cov_kwds": groups}
    theirs = model(formula, DATA).fit(disp=False, tol=1e-12, **options)
    estimates = np.asarray(theirs.params).T.ravel()
    covariance = np.asarray(theirs.cov_params()) * (40 / 39 if "cluster" in errors else 1)

    def wald(*columns):
        chosen = np.isin(np.arange(len(estimates)) % 6, columns)
        values = estimates[chosen]
        return np.array(
            [values @ np.linalg.solve(covariance[chosen][:, chosen], values), len(values)]
        )

    wanted = {
        "g": wald(1, 2, 4, 5) - wald(4, 5),
        "z": wald(3, 4, 5) - wald(4, 5),
        "g:z": wald(4, 5),
    }
    assert_same(statistics(fit(DATA, formula, family=family, **errors)), wanted, rel=1e-6)


def f_of(data, full, larger, smaller):
    whole, large, small = (smf.ols(f"y ~ {right}", data).fit() for right in (full, larger, smaller))
    df = small.df_resid - large.df_resid
    return (small.ssr - large.ssr) / df / whole.scale, df


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
@pytest.mark.parametrize("right", ["g * h", "g:h + h + g", "0 + g * h"])
@pytest.mark.parametrize("cell", [("a", "off"), ("a", "on"), ("c", "on")])
def test_an_empty_cell_gives_the_tests_of_nested_fits(right, cell):
    data = DATA[(DATA.g != cell[0]) | (DATA.h != cell[1])]
    wanted = {
        "g": f_of(data, "g * h", "g + h", "h"),
        "h": f_of(data, "g * h", "g + h", "g"),
        "g:h": f_of(data, "g * h", "g * h", "g + h"),
    }
    assert_same(statistics(fit(data, f"y ~ {right}")), wanted)


def test_a_category_is_not_tested_beside_a_finer_one():
    data = DATA.assign(town=DATA.g + DATA.h)
    wanted = {"town": f_of(data, "town + x", "town + x", "g + x")}
    wanted["x"] = f_of(data, "town + x", "town + x", "town")
    assert_same(statistics(fit(data, "y ~ g + town + x")), wanted)


@pytest.mark.parametrize(
    "options", [{}, {"standard_errors": "HC1", "weights": "w"}, {"cluster": "kind"}], ids=str
)
@pytest.mark.parametrize(
    "right",
    [
        "g * h * k",
        "0 + g + h",
        "poly(x, 2) + g + x:g",
        "scale(z) + h + z:h",
        "x:g + x:h",
        "h * poly(x, 2)",
    ],
)
def test_no_test_moves_with_a_reference_level(right, options):
    first, second = (statistics(fit(d, f"y ~ {right}", **options)) for d in (DATA, RENAMED))
    assert first
    assert_same(first, second)


def test_main_effects_do_not_move_with_the_origin_of_a_timestamp():
    data = DATA.assign(t=np.rint(DATA.z * 100))
    near, far = (fit(data.assign(t=data.t + origin), "y ~ g * t") for origin in (0, 1.7e12))
    assert_same(statistics(far), statistics(near), rel=1e-10)
