"""Makes users' text safe to draw: one line, a bounded length, and no invisible characters."""

import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

BUNDLED_FONT = "DejaVu Sans"
OTHER_FONTS = (
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "WenQuanYi Zen Hei", "IPAGothic"),
    *("Noto Sans Devanagari", "Noto Sans Thai", "Arial Unicode MS", "Symbola", "Unifont"),
)
ESCAPES = {"\n": "\\n", "\t": "\\t", "\r": "\\r"}
JOINERS = "\u200c\u200d"  # invisible, but part of Persian words and of emoji

_can_draw: ContextVar[Callable[[str], bool]] = ContextVar("can_draw", default=lambda _: True)


@cache
def _installed_fonts() -> tuple[str, ...]:
    from matplotlib.font_manager import fontManager

    installed = {font.name for font in fontManager.ttflist}
    return (BUNDLED_FONT, *(name for name in OTHER_FONTS if name in installed))


def _has_glyph(character: str) -> bool:
    from matplotlib.font_manager import findfont, get_font

    fonts = (get_font(findfont(name)) for name in _installed_fonts())
    return character.isascii() or any(font.get_char_index(ord(character)) for font in fonts)


@contextmanager
def for_format(format: str) -> Iterator[list[str]]:
    """Yields the font families to use. A PNG or a PDF can show only this machine's glyphs."""
    if format == "svg":
        yield [*_installed_fonts(), "sans-serif"]
        return
    previous = _can_draw.set(_has_glyph)
    try:
        yield list(_installed_fonts())
    finally:
        _can_draw.reset(previous)


def _visible(character: str) -> str:
    category = unicodedata.category(character)
    is_control = category in ("Cc", "Cf", "Cs", "Zl", "Zp") or character in "\ufffe\uffff"
    if (character in JOINERS or not is_control) and _can_draw.get()(character):
        return character
    return ESCAPES.get(character, f"‹{ord(character):04X}›")


def label(text: str, max_chars: int = 28) -> str:
    """Truncates a text. Control characters, and those that no font has, appear as code points,
    so that different labels never look alike."""
    shown = "".join(map(_visible, text[: max_chars + 1]))
    return shown if len(shown) <= max_chars else shown[: max_chars - 1] + "…"


def token(text: str, max_chars: int = 20) -> str:
    """A label that shows each space as `␣`."""
    return label(text.replace(" ", "␣"), max_chars)


def ending(text: str, max_chars: int) -> str:
    """A label that is truncated at the start, to show the last words of a prompt."""
    shown = "".join(map(_visible, text[-max_chars - 1 :]))
    return shown if len(shown) <= max_chars else "…" + shown[1 - max_chars :]
