import numpy as np
import statsmodels.formula.api as smf
from pytest import approx

from headwater_models.regression.design.sample import Sample
from headwater_models.regression.numerics.blocks import watched
from headwater_models.regression.prediction import predict
from tests.support.regressions import mixed_table, regression


def test_log_odds_that_overflow_give_a_reason_and_no_label():
    data = mixed_table(100)
    model = regression(data, "event ~ I(z^3)", family="binomial").model
    peer = smf.logit("event ~ I(z**3)", data).fit(disp=False)
    assert peer.params.iloc[1] > 0
    with watched(lambda: None):
        (usual, huge), _ = predict(model, Sample(np.arange(2), {"z": np.array([1, 1e200])}), 0.95)
    assert usual.probs["1"] == approx(peer.predict(data.assign(z=1))[0])
    assert (huge.value, huge.label, huge.probs) == (None, None, None)
    assert "too large for a double" in huge.reason


def test_a_row_that_the_fit_cannot_determine_gets_no_number():
    data = mixed_table(50).assign(twice=lambda d: 2 * d.x, ph=7.0)
    rows = {"x": [1.0, 1, 1], "twice": [2.0, 5, 2], "ph": [7.0, 7, 9]}
    sample = Sample(np.arange(3), {name: np.array(values) for name, values in rows.items()})
    with watched(lambda: None):
        usual, *others = predict(regression(data, "y ~ x + twice + ph").model, sample, 0.95)[0]
        ridge = regression(data, "y ~ x + ph", penalty={"lambda": 1e-9}).model
        shrunk = predict(ridge, sample, 0.95)[0]
    wanted = smf.ols("y ~ x", data).fit().predict(data.assign(x=1))[0]
    assert [usual.value, *(row.value for row in shrunk)] == approx([wanted] * 4)
    assert all(row.value is None and "constant or collinear" in row.reason for row in others)
