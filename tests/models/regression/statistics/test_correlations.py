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


@pytest.fixture(params=[False, True], ids=["few patterns", "many patterns"])
def gappy(request):
    data = mixed_table(40)[["x", "y", "z", "count", "w"]].astype(float)
    data.loc[:4, "x"] = data.loc[:4, "count"] = data.loc[3:9, "z"] = np.nan
    if request.param:
        data.loc[20, "x"] = data.loc[21, "y"] = np.nan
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


@pytest.mark.parametrize("method", ["pearson", "spearman"])
@pytest.mark.parametrize("seed", range(3))
def test_many_patterns_of_missing_cells_give_what_each_pair_gives_alone(method, seed):
    generator = np.random.default_rng(seed)
    a, b, c = generator.normal(size=(3, 30))
    first = np.arange(30) == 0
    data = {
        "plain": a,
        "ties": np.rint(b),
        "far": 1e15 + np.rint(8 * c),
        "tiny": 1e-200 * (a + b),
        "nearly": a + 1e-7 * c,
        "perfect": -3 * a,
        "outlier": np.where(first, 1e100, b),
        "once": 1.0 * first,
        "constant": np.full(30, 0.1),
        "sparse": np.where(np.arange(30) < 3, c, np.nan),
        "empty": np.full(30, np.nan),
    }
    data = {name: np.where(generator.random(30) < 0.15, np.nan, v) for name, v in data.items()}
    data["plain"][0], data["outlier"][0], data["once"][0] = np.nan, 1e100, 1
    ours = correlations(data, method=method)
    for (i, left), (j, right) in itertools.combinations_with_replacement(enumerate(data), 2):
        alone = correlations({"left": data[left], "right": data[right]}, method=method)
        assert ours.n[i][j] == ours.n[j][i] == alone.n[0][1]
        for field in ("r", "covariance") + ("log10_p",) * (i != j):
            value, wanted = getattr(ours, field)[i][j], getattr(alone, field)[0][1]
            assert value == getattr(ours, field)[j][i]
            margin = 0 if field == "covariance" else 1e-14
            assert value == (wanted and approx(wanted, rel=1e-9, abs=margin)), (left, right, field)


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
