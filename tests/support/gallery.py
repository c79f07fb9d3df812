"""One example of every picture, from seeded data."""

from functools import partial

import numpy as np

from headwater.datasets import plots as columns
from headwater.inspection import plots as inspection
from headwater.language_models import plots as language
from headwater.plots import evaluation
from headwater.plots.curves import Curve
from headwater.regression import plots as regression


def gallery(word: str = "weight", rows: int = 200):
    """Functions that draw, by name. `word` is put wherever a user's text can appear."""
    rng = np.random.default_rng(0)
    x = rng.normal(3, 1, rows)
    y = 37 - 5 * x + rng.normal(0, 3, rows)
    kind = rng.integers(0, 3, rows)
    grid = np.linspace(x.min(), x.max(), 60)
    up = np.linspace(y.min(), y.max(), 50)
    logits = np.stack(np.broadcast_arrays(2 * (grid - 3), 0.3 * (up[:, None] - 24), 0.5), -1)
    half = 0.5 + 0.4 * (grid - 3) ** 2
    names = [word, "horsepower", "cylinders[6]", "cylinders[8]", "gear ratio"]
    lambdas = np.logspace(-2, 4, 25)
    r = np.corrcoef(rng.normal(size=(5, 30)) + np.outer([1, -1, 2, 0, 1], rng.normal(size=30)))
    steps, rate = np.arange(1, 401), np.linspace(0, 1, 50)
    tokens = ["[CLS]", "the", word, "sat", "on", "the", "mat", "[SEP]", "it", "slept", "[SEP]"]
    maps = rng.dirichlet(np.full(len(tokens), 0.2), (12, 12, len(tokens)))
    groups = {name: y[kind == k] + 6 * k for k, name in enumerate([word, "Gentoo", "Chinstrap"])}
    pairs = {name: (x[kind == k], values) for k, (name, values) in enumerate(groups.items())}
    named = {"x_name": word, "y_name": "mpg"}
    fit = 37 - 5 * grid
    curve = Curve("Fitted", grid, fit, fit - half, fit + half)
    return {
        "fitted_curve": partial(regression.fitted_curves, x, y, 0 * x, [curve], **named),
        "fitted_levels": partial(
            regression.fitted_curves,
            *(kind, y, x > 3, [Curve(name, range(3), [20, 22, 25]) for name in ("a", word)]),
            levels=list(groups),
            by=word,
            **named,
        ),
        "decision_boundary": partial(
            regression.decision_boundary,
            *(x, y, np.argmax([2 * (x - 3), 0.3 * (y - 24), 0.5 + 0 * x], 0), grid, up),
            np.exp(logits) / np.exp(logits).sum(-1, keepdims=True),
            classes=list(groups),
            **named,
        ),
        "coefficients": partial(
            regression.coefficients,
            *(names, [-3, -0.5, 1, None, 2], [-4, -0.8, -1, None, 0.4], [-2, -0.2, 3, None, 3.6]),
        ),
        "shrinkage": partial(
            regression.shrinkage,
            *(lambdas, np.array([-3, 2, 1, -1, 0.4]) / (1 + lambdas[:, None] / 30), names),
            chosen=4.2,
        ),
        "residuals": partial(regression.residuals, 37 - 5 * x, y - 37 + 5 * x),
        "correlations": partial(regression.correlations, names, r, 1 - (abs(r) > 0.5)),
        "learning_curve": partial(
            evaluation.learning_curve,
            {
                "Training": (steps, 0.2 + 2 * steps**-0.5 + rng.normal(0, 0.03, 400)),
                word: ([100, 200, 300, 400], [0.55, 0.46, 0.44, 0.47]),
            },
            chosen=300,
        ),
        "error_curve": partial(
            evaluation.error_curve,
            *(range(1, 8), [24, 19, 18.5, 18, 17, 16.8, 16], [24.5, 19.5, 19.8, 20, 22, 26, 33]),
            x_name=word,
            std_error=[1, 1, 1, 1, 2, 3, 4],
            chosen=2,
        ),
        "roc": partial(
            evaluation.roc,
            {name: (rate, rate ** (1 / k), k / (k + 1)) for k, name in enumerate(groups, 3)},
            micro=(rate, rate**0.24, 0.806),
        ),
        "confusion": partial(
            evaluation.confusion, list(groups), [[140, 2, 9], [0, 120, 3], [21, 1, 46]]
        ),
        "calibration": partial(
            evaluation.calibration,
            *([0.3, 0.55, 0.65, 0.76, 0.86, 0.97], [None, 0.5, 0.7, 0.72, 0.88, 0.96]),
            [0, 20, 31, 45, 120, 600],
            error=0.021,
        ),
        "next_token": partial(
            language.next_token,
            *(f"The {word} of France is", [" the", " now", f" {word}", "\n", " Paris"]),
            [0.0846, 0.048, 0.046, 0.0324, 0.0322],
            entropy_bits=8.65,
        ),
        "surprisal": partial(
            language.surprisal,
            [(["The", word, "raced", "past", "the", "barn", "fell."], [None, 12, 11, 4, 1, 7, 19])],
        ),
        "word_vectors": partial(
            inspection.word_vectors, tokens, rng.normal(size=(11, 8)), groups=[word] * 8 + ["B"] * 3
        ),
        "attention_map": partial(
            inspection.attention_map, tokens, maps[0, 0], title="Layer 7, head 10", boundary=8
        ),
        "attention_grid": partial(inspection.attention_grid, maps, range(12), range(12)),
        "attention_strip": partial(inspection.attention_grid, maps[:10, :1], range(10), [word]),
        "histogram": partial(columns.histogram, groups, name=word, by="species"),
        "box": partial(columns.box, groups, name=word, by="species"),
        "violin": partial(columns.violin, groups, name=word, by="species"),
        "bar": partial(columns.bar, list(groups), [152, 124, 68], name="species"),
        "line": partial(columns.line, {"": (np.arange(rows), (x - 3).cumsum())}, **named),
        "scatter": partial(columns.scatter, pairs, by="species", **named),
    }
