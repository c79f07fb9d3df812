import numpy as np
import pytest

from headwater_models.classifier.evaluation.fast_loss import (
    MOST_LOSS,
    StageRows,
    counted_losses,
    expected_losses,
)

THRESHOLDS = np.linspace(4, 0, 81)


def simulated(count, generator, advantage):
    """Two classes, of which 1% have the wrong label. The encoder has less noise than the stage."""
    signal = 1.9 + generator.normal(size=count)
    stage, encoder = signal + advantage * generator.normal(size=count), signal
    mislabelled = generator.random(count) < 0.01
    rows = StageRows(np.abs(stage), (stage < 0) ^ mislabelled, np.ones(count))
    return rows, (encoder < 0) ^ mislabelled


@pytest.mark.parametrize("advantage", [0.5, 1.0])
def test_a_threshold_from_400_shared_rows_keeps_the_loss_on_new_rows(advantage):
    generator = np.random.default_rng(0)
    new, new_wrong = simulated(200_000, generator, advantage)
    true = counted_losses(new, new_wrong, THRESHOLDS)
    estimated, counted = [], []
    for _ in range(40):
        rows, shared = (simulated(count, generator, advantage) for count in (8000, 400))
        estimated.append(THRESHOLDS[expected_losses(rows[0], *shared, THRESHOLDS) <= MOST_LOSS][-1])
        counted.append(THRESHOLDS[counted_losses(*shared, THRESHOLDS) <= MOST_LOSS][-1])

    def too_costly(chosen):
        return np.isin(chosen, THRESHOLDS[true > MOST_LOSS]).mean()

    assert too_costly(estimated) <= 0.15 and too_costly(counted) > 0.3
    best = (new.margins >= THRESHOLDS[true <= MOST_LOSS][-1]).mean()
    assert (new.margins >= np.median(estimated)).mean() > 0.6 * best


def test_a_few_rows_without_an_error_show_nothing():
    rows = StageRows(np.linspace(1, 2, 60), np.zeros(60, bool), np.ones(60))
    assert expected_losses(rows, rows, np.zeros(60, bool), np.array([1.5]))[0] > MOST_LOSS
