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
