import numpy as np
import pytest
from pytest import approx

from headwater_models.errors import InputError
from headwater_models.regression.design.description import describe_rows
from tests.support.regressions import column, compared, fit, mixed_table, regression

TABLE = mixed_table(60).assign(
    cases=np.random.default_rng(1).integers(0, 5, 60),
    site=np.arange(60) % 11,
    spread=lambda d: d["count"] * (np.arange(60) % 4),
    n=lambda d: d["count"] + 2,
)
TABLE.loc[[2, 9], "y"] = np.nan
EXPANDED = TABLE.loc[TABLE.index.repeat(TABLE.cases)]
ROW_NUMBERS = {"dropped", "rows_used", "influential", "notices", "method", "iterations"}
FOLDS = {"folds": 3}


def leaves(value, path=""):
    """Every figure of a reply by its path, but those that count the table's own rows."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from () if key in ROW_NUMBERS else leaves(item, f"{path}.{key}")
    else:
        yield path, value


def assert_same(ours, theirs, tolerance=1e-7):
    expected = {
        path: approx(value, rel=tolerance, abs=1e-9) if isinstance(value, float) else value
        for path, value in leaves(theirs.model_dump())
    }
    assert dict(leaves(ours.model_dump())) == expected


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ scale(x) * g + ns(z, 3)", {"weights": "w", "diagnostics": True, "validation": {}}),
        ("y ~ x + g", {"standard_errors": "HC3", "validation": {"method": "leave_one_out"}}),
        ("y ~ x + g", {"cluster": ["site", "h"], "validation": {"group": "site"}}),
        ("y ~ x + z + g", {"selection": {"criterion": "cv"}, "validation": FOLDS}),
        ("y ~ x + z + g", {"penalty": {"type": "lasso"}, "validation": {"method": "split"}}),
        ("y ~ x + z", {"penalty": {"lambda": "cv_1se"}, "validation": FOLDS}),
        ("event ~ x + g", {"family": "binomial", "standard_errors": "HC2", "validation": {}}),
        ("event ~ x + g", {"family": "binomial", "penalty": {"type": "firth"}}),
        (
            "count ~ x + z",
            {"family": "binomial", "trials": "n", "link": "probit", "validation": {}},
        ),
        ("kind ~ z", {"family": "multinomial", "standard_errors": "HC1", "validation": {}}),
        ("kind ~ z + g", {"family": "ordinal", "cluster": "site", "validation": {}}),
        ("kind ~ z + g", {"family": "ordinal", "selection": {"criterion": "bic"}}),
        ("count ~ z", {"family": "quasi_poisson", "exposure": "w", "diagnostics": True}),
        ("spread ~ z + g", {"family": "negative_binomial", "covariance": True, "validation": {}}),
    ],
)
def test_counted_rows_give_every_figure_of_the_expanded_table(formula, options):
    ours = regression(TABLE, formula, counts="cases", **options)
    theirs = regression(EXPANDED, formula, **options)
    assert_same(ours.result, theirs.result)
    if ours.result.diagnostics:
        first, wanted = (each.result.diagnostics.influential[0] for each in (ours, theirs))
        assert dict(first) == approx(dict(wanted) | {"row": first.row})
    described, wanted = (
        describe_rows(each.model.outcome.specification, each.estimate.sample)
        for each in (ours, theirs)
    )
    assert described.levels == wanted.levels
    for name, summary in wanted.numbers.items():
        assert vars(described.numbers[name]) == approx(vars(summary))


def test_a_comparison_counts_cases_too():
    formulas = ["y ~ x", "y ~ x + g"]
    assert_same(compared(TABLE, formulas, counts="cases"), compared(EXPANDED, formulas))


def test_billions_of_cases_are_fitted_and_validated_without_being_repeated():
    table = {"g": list("aabb"), "y": [0, 1, 0, 1], "cases": [3e9, 1e9, 2e9, 2e9]}
    ours = fit(table, "y ~ g", family="binomial", counts="cases", validation={})
    assert (ours.n, ours.rows_used, ours.validation.held_out.n) == (8e9, 4, 8e9)
    assert column(ours) == approx(np.log([1 / 3, 3]))
    assert column(ours, "std_error")[1] == approx(sum(1 / n for n in table["cases"]) ** 0.5)
    assert ours.validation.held_out.log_loss == approx(ours.deviance / 2 / ours.n)


@pytest.mark.parametrize("bad", [0.5, -1, 1e16])
def test_counts_are_whole_numbers(bad):
    with pytest.raises(InputError, match=r"whole number of cases.*first being row 3") as caught:
        fit({"x": [1, 2, 3], "y": [1, 3, 2], "c": [1.0, 2, bad]}, "y ~ x", counts="c")
    assert caught.value.param == "counts"
