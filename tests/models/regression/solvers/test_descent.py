import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from tests.support.regressions import column, fit, mixed_table, notices

RESPONSES = {"gaussian": "y", "binomial": "event", "poisson": "count", "multinomial": "kind"}


@pytest.mark.parametrize("solver", ["gd", "sgd"])
@pytest.mark.parametrize("family", RESPONSES)
@settings(max_examples=5)
@given(seed=st.integers(0, 10_000), power=st.integers(-150, 150), ridge=st.booleans())
def test_the_solvers_agree_on_unscaled_data(family, solver, seed, power, ridge):
    data = mixed_table(150, seed).assign(z=lambda d: d.z * 10.0**power, w=lambda d: d.w + 1e6)
    formula = f"{RESPONSES[family]} ~ poly(x, 2) + z + w + g"
    options = {"family": family, "penalty": {"lambda": 3} if ridge else None}
    direct, ours = fit(data, formula, **options), fit(data, formula, solver=solver, **options)
    assert ours.converged
    slopes = ~np.isnan(column(direct, "standardized"))
    standardized = [column(result, "standardized")[slopes] for result in (ours, direct)]
    assert standardized[0] == approx(standardized[1], abs=1e-6)
    assert column(ours, "std_error") == approx(
        column(direct, "std_error"), rel=1e-6, abs=0, nan_ok=True
    )
    assert ours.trace.path[-1] == approx(column(ours), rel=1e-9, abs=0)
    assert (np.diff(ours.trace.loss) <= 1e-10 * ours.trace.loss[0]).all()


def test_a_fixed_rate_takes_the_textbooks_steps():
    data = mixed_table(30)
    descent = {"learning_rate": 0.05, "steps": 5, "scaling": "none"}
    ours = fit(data, "y ~ x", solver="gd", descent=descent)
    design, theta = np.column_stack([np.ones(30), data.x]), np.array([data.y.mean(), 0])
    for loss, estimates in zip(ours.trace.loss, ours.trace.path, strict=True):
        errors = design @ theta - data.y.values
        assert (loss, *estimates) == approx((np.mean(errors**2) / 2, *theta))
        theta = theta - 0.05 * design.T @ errors / 30
    assert ours.trace.steps == [0, 1, 2, 3, 4, 5]
    assert not ours.converged and "not_converged" in notices(ours)
    assert np.isnan(column(ours, "p_value")).all()


@pytest.mark.parametrize(("rate", "diverges"), [(1.9, False), (2.1, True), (1e12, True)])
def test_on_one_standardized_column_descent_diverges_above_a_rate_of_two(rate, diverges):
    ours = fit(mixed_table(30), "y ~ x", solver="gd", descent={"learning_rate": rate})
    assert (ours.trace.diverged, ours.converged) == (diverges, not diverges)
    assert ("diverged" in notices(ours)) == np.isnan(column(ours)).all() == diverges


def test_plain_sgd_is_seeded_and_hovers_near_the_optimum():
    data, descent = mixed_table(100), {"learning_rate": 0.01, "batch_size": 4, "steps": 1000}
    runs = [fit(data, "y ~ x", solver="sgd", descent=descent, seed=seed) for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2] and not runs[0].converged
    assert column(runs[0]) == approx(column(fit(data, "y ~ x")), abs=0.2)
