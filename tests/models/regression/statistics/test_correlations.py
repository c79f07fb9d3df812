import itertools

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from statsmodels.stats.multitest import multipletests

from headwater_models.regression.numerics.blocks import watched
from headwater_models.regression.options import CorrelationOptions
from headwater_models.regression.statistics.correlations import correlate
from tests.support.regressions import mixed_table, notices


def correlations(data, **options):
    with watched(lambda: None):
        columns = {name: np.asarray(values, float) for name, values in data.items()}
        return correlate(columns, CorrelationOptions(**options))


@pytest.fixture
def gappy():
    data = mixed_table(40)[["x", "y", "z", "count", "w"]].astype(float)
    data.loc[:4, "x"] = data.loc[:4, "count"] = data.loc[3:9, "z"] = np.nan
    return data


@pytest.mark.parametrize("method", ["pearson", "spearman"])
def test_each_pair_matches_scipy_on_its_own_rows(gappy, method):
    ours = correlations(gappy, method=method, confidence=0.9)
    for i, j in itertools.permutations(range(5), 2):
        pair = gappy.iloc[:, [i, j]].dropna().values.T
        theirs = getattr(stats, f"{method}r")(*pair)
        assert (ours.r[i][j], ours.p_value[i][j]) == approx(tuple(theirs), rel=1e-9, abs=0)
        assert (ours.n[i][j], ours.covariance[i][j]) == approx((pair.shape[1], np.cov(pair)[0, 1]))
        if method == "pearson":
            assert (ours.ci_low[i][j], ours.ci_high[i][j]) == approx(
                theirs.confidence_interval(0.9)
            )


@pytest.mark.parametrize(
    ("adjust", "peer"),
    [("bonferroni", "bonferroni"), ("holm", "holm"), ("benjamini_hochberg", "fdr_bh")],
)
def test_adjustments_match_statsmodels(gappy, adjust, peer):
    ours, pairs = correlations(gappy, adjust=adjust), np.tril_indices(5, -1)
    theirs = multipletests(np.array(ours.p_value, float)[pairs], method=peer)[1]
    assert np.array(ours.p_adjusted, float)[pairs] == approx(theirs, rel=1e-6, abs=0)


def test_no_scale_or_offset_changes_r():
    data = mixed_table(30)[["x", "y", "count"]]
    moved = data.assign(x=data.x * 1e-200, y=data.y * 1e200, count=data["count"] + 1e15)
    assert np.array(correlations(moved).r) == approx(data.corr().values, abs=1e-14)


def test_a_perfect_correlation_has_a_bound_and_never_zero():
    ours = correlations({"a": np.arange(50), "b": -2 * np.arange(50)})
    assert ours.r[0][1] == -1 and ours.p_value[0][1] > 0 and ours.log10_p[0][1] < -300
    assert "a with b" in notices(ours)["perfect_correlation"]


def test_pairs_with_too_few_rows_are_null_with_a_reason():
    ours = correlations(
        {"a": [1, 2, np.nan, np.nan], "b": [np.nan, np.nan, 1, 5], "c": [np.nan] * 4}
    )
    assert (ours.r[0][1], ours.n[0][1]) == (None, 0)
    assert "a with b" in notices(ours)["too_few_rows"] and "c" in notices(ours)["constant_column"]
