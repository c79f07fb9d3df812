import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_fprime

from headwater_models.regression.effects import predictor
from tests.support import effects as support
from tests.support.effects import effects, field
from tests.support.regressions import notices, predictions, regression

ROWS = support.ROWS.dropna().assign(code=lambda d: d.kind.astype("category").cat.codes)


def change(predict, rows, column):
    """Each row's central difference, or its difference from level a to level b."""
    if column == "g":
        return predict(rows.assign(g="b")) - predict(rows.assign(g="a"))
    up, down = (rows.assign(**{column: rows[column] + step}) for step in (1e-4, -1e-4))
    return (predict(up) - predict(down)) / 2e-4


def delta_method(average, theirs):
    parameters = np.asarray(theirs.params)
    gradient = np.atleast_2d(approx_fprime(parameters, average, 1e-4, centered=True))
    return average(parameters), np.sqrt(
        np.diag(gradient @ np.asarray(theirs.cov_params()) @ gradient.T)
    )


@pytest.mark.parametrize("errors", ["classical", "HC0"])
@pytest.mark.parametrize(
    ("response", "model", "family"),
    [
        ("event", smf.logit, "binomial"),
        ("count", smf.poisson, "poisson"),
        ("code", smf.mnlogit, "multinomial"),
    ],
)
def test_slopes_are_those_of_statsmodels(response, model, family, errors):
    formula = f"{response} ~ x + z + flag"
    theirs = model(formula, ROWS).fit(disp=0, cov_type="HC0" if errors == "HC0" else "nonrobust")
    margins = theirs.get_margeff()
    ours = effects(regression(ROWS, formula, family=family, standard_errors=errors), "slopes")
    assert field(ours) == approx(margins.margeff.T.ravel(), rel=1e-6)
    assert field(ours, "std_error") == approx(margins.margeff_se.T.ravel(), rel=1e-5)


@pytest.mark.parametrize("variable", ["z", "g"])
@pytest.mark.parametrize("options", [{}, {"by": "h"}, {"at": {"x": 1}}])
def test_slopes_pass_through_transforms_and_interactions(monkeypatch, variable, options):
    monkeypatch.setattr(predictor, "BLOCK_CELLS", 1000)
    formula = "event ~ g * log(z) + I(x/z) + I(z^2):x + h"
    family = sm.families.Binomial(sm.families.links.Probit())
    theirs = smf.glm(formula.replace("log", "np.log").replace("^", "**"), ROWS, family=family).fit(
        tol=1e-13
    )
    rows = ROWS.assign(**options.get("at", {}))
    matrices = []
    change(lambda d: matrices.append(theirs._transform_predict_exog(d)[0]) or 0, rows, variable)

    def average(parameters):
        high, low = (theirs.model.predict(parameters, matrix) for matrix in matrices)
        changes = rows.assign(change=(high - low) / (2e-4 if variable == "z" else 1))
        return changes.groupby(options.get("by", np.ones(len(rows))))["change"].mean().to_numpy()

    ours = effects(
        regression(ROWS, formula, family="binomial", link="probit"), "slopes", variable, **options
    )
    first = [row.level in (None, "b") for row in ours.results]
    estimates, errors = delta_method(average, theirs)
    assert field(ours)[first] == approx(estimates, rel=1e-5)
    assert field(ours, "std_error")[first] == approx(errors, rel=1e-4)


def test_ordinal_slopes_are_of_each_class():
    columns = ROWS[["x", "z"]]
    theirs = OrderedModel(ROWS.rating, columns, distr="logit").fit(method="newton", disp=0)

    def average(parameters):
        return change(lambda d: theirs.model.predict(parameters, d.to_numpy()), columns, "x").mean(
            0
        )

    ours = effects(regression(ROWS, "rating ~ x + z", family="ordinal"), "slopes", "x")
    estimates, errors = delta_method(average, theirs)
    assert field(ours) == approx(estimates, rel=1e-4)
    assert field(ours, "std_error") == approx(errors, rel=1e-3)


@pytest.mark.parametrize("variable", ["z", "g"])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ ns(log(z), 3) * g + poly(scale(z), 2):x + sqrt(z + 1) + exp(-z/9)", {}),
        ("count ~ g * z + offset(log(days))", {"family": "negative_binomial", "counts": "n"}),
        ("hits ~ g + z + (1 + z | site)", {"family": "binomial", "trials": "n"}),
    ],
)
def test_a_slope_is_the_mean_change_in_the_predictions(formula, options, variable):
    fitted = regression(ROWS, formula, **options)
    changes = change(
        lambda d: np.array([p.value for p in predictions(fitted.model, d)]), ROWS, variable
    )
    expected = np.average(changes, weights=ROWS.n if "counts" in options else None)
    assert field(effects(fitted, "slopes", variable))[0] == approx(expected, rel=1e-6)


def test_a_linear_mixed_slope_is_its_coefficient():
    fitted = regression(ROWS, "time ~ x + (1 + x | site)")
    [ours], theirs = effects(fitted, "slopes").results, fitted.result.coefficients[1]
    for name in ("estimate", "std_error", "df", "p_value", "ci_low"):
        assert getattr(ours, name) == approx(getattr(theirs, name))


def test_only_slopes_that_rest_on_aliased_columns_are_null():
    fitted = regression(ROWS.assign(twin=2 * ROWS.x), "y ~ x + twin + z + g * holed")
    found = effects(fitted, "slopes", ["x", "z", "g"])
    assert np.isnan(field(found)).tolist() == [True, False, False, True]
    assert "not_estimable" in notices(found)
