"""Users' text as it may appear in a picture: on one line, of bounded length, and legible."""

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
    """Yields the font families to use. A PNG can show only this machine's glyphs."""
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


def label(text: str, room: int = 28) -> str:
    """Controls, and characters with no glyph, appear as their code points, so that two labels
    never look alike for want of a font."""
    shown = "".join(map(_visible, text[: room + 1]))
    return shown if len(shown) <= room else shown[: room - 1] + "…"


def token(text: str, room: int = 20) -> str:
    """A token, whose spaces matter."""
    return label(text.replace(" ", "␣"), room)


def ending(text: str, room: int) -> str:
    """The end of a text, where a prompt's last words are."""
    shown = "".join(map(_visible, text[-room - 1 :]))
    return shown if len(shown) <= room else "…" + shown[1 - room :]
