import mpmath
import pytest
from pytest import approx

from headwater_models.regression.statistics import tails


@pytest.mark.parametrize(
    ("statistic", "df", "denominator"),
    [(3, 2, 10), (1e9, 1, 118), (1e60, 1, 30), (2000, 1, 200_000), (100, 50, 5000), (1e5, 3, 900)],
)
def test_the_f_tail_matches_exact_arithmetic(statistic, df, denominator):
    with mpmath.workdps(40):
        x = mpmath.mpf(denominator) / (denominator + df * mpmath.mpf(statistic))
        a, b = mpmath.mpf(denominator) / 2, mpmath.mpf(df) / 2
        series = mpmath.hyp2f1(a + b, 1, a + 1, x, maxterms=10**6)  # DLMF 8.17.8
        exact = mpmath.log(x**a * (1 - x) ** b / (a * mpmath.beta(a, b)) * series)
    assert tails.log_f(statistic, df, denominator) == approx(float(exact), rel=1e-11)


@pytest.mark.parametrize(("statistic", "df"), [(5, 3), (1500, 1), (1e4, 2), (1e6, 500)])
def test_the_chi_squared_tail_matches_exact_arithmetic(statistic, df):
    exact = mpmath.log(mpmath.gammainc(df / 2, statistic / 2, regularized=True))
    assert tails.log_chi2(statistic, df) == approx(float(exact), rel=1e-12)


def test_a_p_value_is_never_zero():
    reported = tails.reported(tails.log_two_sided(100, None))
    assert reported["p_value"] > 0
    assert reported["log10_p"] == approx(float(mpmath.log10(mpmath.erfc(100 / mpmath.sqrt(2)))))
