import io
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.cbook import boxplot_stats
from PIL import Image
from scipy.stats import gaussian_kde

from headwater.api.pictures import preferred_image
from headwater.datasets import plots as columns
from headwater.language_models import plots as language
from headwater.plots import evaluation, lettering, marks
from headwater.plots.canvas import figure, render
from headwater.regression import plots as regression
from tests.support.gallery import gallery

HOSTILE = "_<b>$\\x{$&\0"
SHOWN = "_<b>$\\x{$&"


def texts(svg):
    root = ElementTree.fromstring(svg)
    assert not list(root.iter("{http://www.w3.org/2000/svg}b"))
    return [element.text or "" for element in root.iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize("name", gallery())
def test_users_text_is_never_markup_or_tex(name):
    found = texts(render(gallery(HOSTILE)[name], "svg"))
    assert not any("mathdefault" in text for text in found)
    if name not in ("residuals", "calibration", "attention_grid"):  # which show none
        assert any(SHOWN in text for text in found)


def test_threads_draw_the_same_bytes():
    plots = [gallery()[name] for name in ("bar", "roc")] * 2
    with ThreadPoolExecutor(4) as threads:
        images = list(threads.map(partial(render, format="svg"), plots))
    assert images[:2] == images[2:]


def test_a_png_shows_code_points_for_missing_glyphs():
    image = render(partial(language.next_token, "a", ["\U000f0000"], [1.0]), "png")
    assert Image.open(io.BytesIO(image)).width > 800
    with lettering.for_format("png"):
        assert lettering.label("é\U000f0000\n\u202e") == "é‹F0000›\\n‹202E›"
    assert lettering.label("上海") == "上海"


@pytest.mark.parametrize("name", ["fitted_curve", "decision_boundary", "residuals", "line"])
def test_many_rows_make_a_small_picture(name):
    assert len(render(gallery(rows=200_000)[name], "svg")) < 1_500_000


def test_a_thinned_line_keeps_its_spikes():
    y = np.zeros(100_003)
    y[[777, 50_001, -1]] = 5, -4, 3
    drawn = marks.line(figure().add_subplot(), np.arange(len(y)), y).get_ydata()
    assert len(drawn) < 3000 and set(drawn) == {0, 5, -4, 3}


def test_density_agrees_with_scipy():
    values = np.random.default_rng(0).gamma(3, size=500)
    spread = min(values.std(ddof=1), np.ptp(np.quantile(values, [0.25, 0.75])) / 1.34)
    exact = gaussian_kde(values, 0.9 * spread * 500**-0.2 / values.std(ddof=1))
    grid, height = columns.density(values)
    np.testing.assert_allclose(height, exact(grid), atol=1e-3)


def test_whiskers_are_tukeys():
    values = np.random.default_rng(0).standard_t(3, 300)
    ours, theirs = columns.five_numbers(values), boxplot_stats(values)[0]
    for name, value in ours.items():
        np.testing.assert_allclose(
            value, np.sort(theirs[name]) if name == "fliers" else theirs[name]
        )


def test_only_significant_correlations_are_starred():
    r = [[1, 0.5, None], [0.5, 1, -0.2], [None, -0.2, 1]]
    p = [[0, 0.01, None], [0.01, 0, 0.3], [None, 0.3, 0]]
    found = texts(render(partial(regression.correlations, "abc", r, p), "svg"))
    assert [found.count(text) for text in ("0.50*", "−0.20", "1.00", "n/a")] == [2, 2, 3, 2]


@pytest.mark.parametrize("values", [[3.0], [7e15] * 3, [0, 5e-324], [-1e299, 1e299, 1e308]])
@pytest.mark.parametrize("plot", [columns.histogram, columns.violin])
def test_degenerate_columns_still_draw(plot, values):
    assert "x" in texts(render(partial(plot, {"": values}, name="x"), "svg"))


def test_a_loss_that_overflowed_still_draws():
    curve = {"Training": (range(6), [1, 1e9, 1e80, 1e299, float("inf"), None])}
    assert "Training" in texts(render(partial(evaluation.learning_curve, curve), "svg"))


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("", None),
        ("*/*", None),
        ("application/json, image/png", None),
        ("image/png, application/json", "png"),
        ("image/svg+xml", "svg"),
        ("IMAGE/PNG; charset=x", "png"),
        ("image/*", "svg"),
        ("*/*, image/png", "png"),
        ("image/png;q=0.5, application/json", None),
        ("image/svg+xml;q=0, image/*", "png"),
        ("image/png;q=0", None),
        ("image/png;q=x", None),
        ("text/html,application/xml;q=0.9,image/avif,image/webp,*/*;q=0.8", None),
    ],
)
def test_accept_is_negotiated(accept, expected):
    assert preferred_image(accept) == expected
