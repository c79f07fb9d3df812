"""Charts of next-token probabilities and of surprisal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from headwater.plots import canvas, marks
from headwater.plots.canvas import BLUE, Values, floats
from headwater.plots.lettering import ending, label, token
from headwater.schemas.next_token import LayerPrediction, NextTokenOutline, NextTokenRequest

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_TOKENS = 40
MAX_LENS_COLUMNS = 8
MAX_PANELS = 8
WORDS_PER_PANEL = 40


def prediction(request: NextTokenRequest, outline: NextTokenOutline) -> Figure:
    """A next-token reply's picture. It states what shaped the probabilities."""
    conditions = f"at temperature {request.temperature:g}"
    if request.top_p < 1:
        conditions += f", top_p {request.top_p:g}"
    if count := len(outline.ablated):
        names = ", ".join(f"{one.layer}.{one.head}" for one in outline.ablated)
        heads = "head" if count == 1 else "heads"
        conditions += f", without {heads} {names}" if count < 4 else f", without {count} heads"
    appended = outline.tokens[len(outline.tokens) - len(request.append_ids) :]
    prompt = request.prompt + b"".join(bytes(one.bytes) for one in appended).decode(
        errors="replace"
    )
    if outline.layers:
        return lens(prompt, outline.layers, conditions)
    tokens, probs = [one.token for one in outline.top], [one.prob for one in outline.top]
    entropy = outline.entropy_bits
    return next_token(prompt, tokens, probs, entropy_bits=entropy, conditions=conditions)


def lens(prompt: str, layers: Sequence[LayerPrediction], conditions: str) -> Figure:
    """A row for each layer, the last on top, with its likeliest tokens from the left."""
    columns = min(MAX_LENS_COLUMNS, max(len(layer.top) for layer in layers))
    probs = np.full((len(layers), columns), np.nan)
    size = {"width": max(6.4, 1.6 + 1.45 * columns), "height": 1.7 + 0.3 * len(layers)}
    sheet, axes = canvas.panel("", "Rank", "Layer", **size)
    axes.set_title(_after(prompt))
    for row, layer in enumerate(layers):
        for column, one in enumerate(layer.top[:columns]):
            probs[row, column] = one.prob
            text = f"{token(one.token, 12)} {100 * one.prob:.2g}%".replace("1e+02%", "100%")
            marks.write_in(axes, row, column, text, dark=one.prob > 0.35, size=8.5)
    scale = marks.share_scale(1.0, lift=True)
    image = axes.imshow(probs, cmap="Blues", norm=scale, origin="lower", aspect="auto")
    axes.set_xticks(range(columns), [str(rank + 1) for rank in range(columns)])
    axes.set_yticks(range(len(layers)))
    axes.grid(False)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    marks.colour_key(axes, image, "Probability", ticks=[0, 0.05, 0.25, 0.5, 1], format="%g")
    canvas.footnote(sheet, f"Logit lens {conditions}. ␣ is a space.")
    return sheet


def _after(prompt: str) -> str:
    return f"After “{ending(prompt, 44)}”" if prompt else "At the start of a text"


def next_token(
    prompt: str,
    tokens: Sequence[str],
    probs: Values,
    *,
    entropy_bits: float | None = None,
    conditions: str = "at temperature 1",
) -> Figure:
    names = [token(text, 24) for text in tokens[:MAX_TOKENS]]
    (shown_probs,) = canvas.complete(np.nan_to_num(floats(probs)[:MAX_TOKENS]))
    sheet, axes = canvas.panel("", f"Probability {conditions}", height=1.6 + 0.27 * len(names))
    axes.set_title(_after(prompt))
    bars = axes.barh(range(len(names)), shown_probs, color=BLUE, height=0.72)
    axes.bar_label(bars, [f"{100 * p:.3g}%" for p in shown_probs], padding=3, fontsize=9)
    axes.set_yticks(range(len(names)), names, fontsize=10)
    axes.set(ylim=(len(names) - 0.4, -0.6), xlim=(0, 1.14 * shown_probs.max() or 1))
    axes.xaxis.set_major_formatter(lambda p, _: f"{100 * p:.3g}%" if p <= 1 else "")
    axes.grid(False, axis="y")
    axes.tick_params(axis="y", length=0)
    notes = [f"These hold {shown_probs.sum():.1%} of the probability."]
    if entropy_bits is not None:
        notes.append(f"Entropy: {entropy_bits:.2f} bits.")
    if any("␣" in name for name in names):
        notes.append("␣ is a space.")
    canvas.footnote(sheet, " ".join(notes))
    return sheet


def surprisal(texts: Sequence[tuple[Sequence[str], Values]]) -> Figure:
    """One panel per text, on a shared scale. A long text continues over several panels."""
    pieces = [
        (
            number,
            words[start : start + WORDS_PER_PANEL],
            floats(bits)[start : start + WORDS_PER_PANEL],
        )
        for number, (words, bits) in enumerate(texts[:MAX_PANELS], 1)
        for start in range(0, min(len(words), WORDS_PER_PANEL * MAX_PANELS), WORDS_PER_PANEL)
    ][:MAX_PANELS]
    (known,) = canvas.complete(np.concatenate([[], *(bits for _, _, bits in pieces)]))
    longest = max(len(words) for _, words, _ in pieces)
    width = min(13.0, max(5.5, 1 + 0.62 * longest))
    sheet = canvas.figure(width, 0.9 + 2.1 * len(pieces))
    for at, (number, words, bits) in enumerate(pieces):
        axes = sheet.add_subplot(len(pieces), 1, at + 1)
        is_first = at == 0 or pieces[at - 1][0] != number
        title = "Surprisal" if len(texts) == 1 else f"Surprisal: text {number}"
        canvas.name_axes(axes, title if is_first else "", "", "Bits")
        bars = axes.bar(range(len(words)), np.nan_to_num(bits), color=BLUE, width=0.72)
        values = ["–" if np.isnan(value) else f"{value:.1f}" for value in bits]
        axes.bar_label(bars, values, padding=2, fontsize=8)
        _name_words(axes, [label(word.strip() or word, 16) for word in words], width / longest)
        axes.set(xlim=(-0.6, longest - 0.4), ylim=(min(0, known.min()), 1.15 * known.max() or 1))
    shown, total = sum(len(words) for _, words, _ in pieces), sum(len(w) for w, _ in texts)
    if shown < total:
        canvas.footnote(sheet, f"The first {shown:,} of {total:,} words.")
    return sheet


def _name_words(axes: Axes, names: list[str], inches_each: float) -> None:
    pairs = (len(a) + len(b) for a, b in zip(names, [*names[1:], ""], strict=True))
    if 0.04 * max(pairs) < 0.85 * inches_each:
        axes.set_xticks(range(len(names)), names)
    else:
        axes.set_xticks(range(len(names)), names, rotation=45, rotation_mode="anchor", ha="right")
    axes.grid(False, axis="x")
    axes.tick_params(axis="x", length=0)
