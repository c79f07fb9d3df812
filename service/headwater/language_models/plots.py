"""Charts of next-token probabilities and of surprisal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from headwater.plots import canvas
from headwater.plots.canvas import BLUE, Values, floats
from headwater.plots.lettering import ending, label, token

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_TOKENS = 40
MAX_PANELS = 8
WORDS_PER_PANEL = 40


def next_token(
    prompt: str, tokens: Sequence[str], probs: Values, *, entropy_bits: float | None = None
) -> Figure:
    names = [token(text, 24) for text in tokens[:MAX_TOKENS]]
    (shown_probs,) = canvas.complete(np.nan_to_num(floats(probs)[:MAX_TOKENS]))
    sheet, axes = canvas.panel("", "Probability", height=1.6 + 0.27 * len(names))
    axes.set_title(f"After “{ending(prompt, 44)}”" if prompt else "At the start of a text")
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
