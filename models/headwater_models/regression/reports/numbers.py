"""Numbers, p-values and tests as they are printed."""

import math

from headwater_models.regression.results import Test, Tested

STARS = "* p < 0.05, ** p < 0.01, *** p < 0.001."


def number(value: float | None, digits: int = 4) -> str:
    if value is None:
        return ""
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:#.{digits}g}".rstrip(".")


def p_value(test: Tested) -> str:
    """From the logarithm, so that no p-value prints as 0."""
    if test.log10_p is None:
        return ""
    if test.log10_p > -300:
        return f"{10**test.log10_p:#.3g}"
    exponent = math.floor(test.log10_p + 0.0003)  # 9.995 rounds up to the next power
    return f"{10 ** (test.log10_p - exponent):.2f}e{exponent}"


def stars(test: Tested) -> str:
    return "*" * sum(test.p_value is not None and test.p_value < p for p in (0.05, 0.01, 0.001))


def fixed(value: float | None) -> str:
    """For likelihoods, whose differences matter, and for correlations."""
    return "" if value is None else f"{value:z.2f}"


def degrees(df: float | None) -> str:
    return "" if df is None else f"{df:.1f}".removesuffix(".0")


def test_degrees(test: Test) -> list[str]:
    return [degrees(df) for df in (test.df, test.df_denominator) if df is not None]


def test_name(test: Test) -> str:
    return "F" if test.distribution == "F" else "χ²"
