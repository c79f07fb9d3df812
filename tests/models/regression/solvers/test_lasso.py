import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn import linear_model, model_selection, pipeline, preprocessing

from tests.support.regressions import column, fit, mixed_table

DATA = mixed_table(150).assign(spread=lambda d: d["count"] * (np.arange(150) % 4), n=30)


@pytest.mark.parametrize("seed", range(6))
def test_wide_and_collinear_fits_meet_the_conditions_for_a_minimum(seed):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(20, 50)) + 3 * generator.normal(size=(20, 1))
    x[:, 1], x[:, 2] = x[:, 0], x[:, 3] - x[:, 4]
    y, strength = x[:, :5].sum(axis=1) + generator.normal(size=20), 10.0 ** (2 - seed)
    x *= 10.0 ** generator.integers(-6, 6, 50)
    table = pd.DataFrame(x).add_prefix("x").assign(y=y)
    ours = fit(table, "y ~ .", penalty={"type": "lasso", "lambda": strength})
    intercept, *slopes = column(ours)
    residuals, active = y - intercept - x @ slopes, np.array(slopes) != 0
    pulls = 2 * residuals @ x / x.std(axis=0) / strength
    assert pulls[active] == approx(np.sign(slopes)[active], abs=1e-6)
    assert np.abs(pulls).max() < 1 + 1e-6 and ours.penalty.nonzero == active.sum()


def test_the_path_starts_where_the_first_term_enters_and_is_scored_on_held_out_rows():
    ours = fit(DATA, "y ~ x + z + w", penalty={"type": "lasso"})
    curve, x = ours.penalty.curve, DATA[["x", "z", "w"]].to_numpy()
    for share, kept in ((1, 0), (0.999, 1)):
        penalty = {"type": "lasso", "lambda": share * curve[-1].value}
        assert fit(DATA, "y ~ x + z + w", penalty=penalty).penalty.nonzero == kept
    best = min(curve, key=lambda point: point.held_out_loss)
    lasso = linear_model.Lasso(best.value / (2 * 120), tol=1e-12)
    model = pipeline.make_pipeline(preprocessing.StandardScaler(), lasso)
    folds = model_selection.KFold(5, shuffle=True, random_state=0)
    errors = DATA.y - model_selection.cross_val_predict(model, x, DATA.y, cv=folds)
    assert (ours.penalty.lambda_, best.held_out_loss) == approx((best.value, np.mean(errors**2)))
    limit = best.held_out_loss + best.held_out_loss_se
    sparser = fit(DATA, "y ~ x + z + w", penalty={"type": "lasso", "lambda": "cv_1se"}).penalty
    assert sparser.lambda_ == max(point.value for point in curve if point.held_out_loss <= limit)


@pytest.mark.parametrize("kind", ["ridge", "lasso"])
@pytest.mark.parametrize(
    "model",
    [
        {"formula": "kind ~ x + z", "family": "ordinal"},
        {"formula": "spread ~ x + z", "family": "negative_binomial", "exposure": "w"},
        {"formula": "count ~ x + z", "family": "binomial", "link": "probit", "trials": "n"},
    ],
    ids=lambda model: model["family"],
)
def test_the_deviance_rises_along_the_path_as_the_penalty_falls(model, kind):
    """At a minimum of D + λ P, dD/dλ = -λ dP/dλ."""
    low, high = (fit(DATA, **model, penalty={"type": kind, "lambda": v}) for v in (4.999, 5.001))
    scales, power = DATA[["x", "z"]].std(ddof=0).to_numpy(), 2 if kind == "ridge" else 1
    sizes = [(np.abs(column(each)[-2:] * scales) ** power).sum() for each in (low, high)]
    rise = 2 * (low.log_likelihood - high.log_likelihood)
    assert rise == approx(5 * (sizes[0] - sizes[1]), rel=1e-4)
    tuned = fit(DATA, **model, penalty={"type": kind}, validation={"method": "split"})
    assert tuned.converged and tuned.validation.held_out.log_likelihood < 0
