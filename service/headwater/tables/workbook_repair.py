"""Rewrites the cells of an xlsx file that its decoder would reject or misread.

The decoder fails on newer error values such as `#SPILL!`, reads times and durations as dates, and
cannot tell a formula's placeholder 0 from its result.
"""

import io
import re
import zipfile
from typing import Literal
from xml.etree import ElementTree

# Text that starts with this private-use character stands for a cell with no value.
NO_VALUE = "\U0010fffd"
UNCALCULATED = f"{NO_VALUE}="
LONGEST_DURATION = 10_000  # days; a larger value is a date whose format shows only its time

Clock = Literal["time", "duration"]
_BUILT_IN_FORMATS = {
    **dict.fromkeys(("18", "19", "20", "21"), "h:mm"),
    **dict.fromkeys(("45", "46", "47"), "[h]:mm:ss"),
}
_CELL = re.compile(
    rb"<(?P<prefix>(?:\w+:)?)c(?P<attributes>(?:\s[^<>/]*)?)>"
    rb"(?P<formula><(?P=prefix)f\b[^<>]*(?:/>|>[^<]*</(?P=prefix)f>))?"
    rb"(?:<(?P=prefix)v>(?P<value>[^<]*)</(?P=prefix)v>|<(?P=prefix)v ?/>)?</(?P=prefix)c>"
)
_ATTRIBUTE = re.compile(rb'\s(\w+)="([^"]*)"')
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_SHEET = re.compile(r"xl/worksheets/[^/]+\.xml")


def repair(archive: zipfile.ZipFile) -> bytes | None:
    """A corrected copy of the workbook, or None if it needs none."""
    clocks = _clock_styles(archive)
    # Programs that write formulas without calculating them ask the spreadsheet to do so.
    is_stale = bool(re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml")))
    sheets = [name for name in archive.namelist() if _SHEET.fullmatch(name)]
    if not any(_needs_repair(archive.read(name), clocks) for name in sheets):
        return None
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy:
        for name in dict.fromkeys(archive.namelist()):
            xml = archive.read(name)
            if name in sheets and _needs_repair(xml, clocks):
                xml = _repair_sheet(xml, clocks, is_stale)
            copy.writestr(name, xml)
    return file.getvalue()


def _needs_repair(xml: bytes, clocks: dict[bytes, Clock]) -> bool:
    has_clock = clocks and any(match[1] in clocks for match in re.finditer(rb' s="(\d+)"', xml))
    return bool(has_clock or b' t="e"' in xml or _FORMULA.search(xml))


def _repair_sheet(xml: bytes, clocks: dict[bytes, Clock], is_stale: bool) -> bytes:
    calculated = {
        _column(attributes)
        for cell in (_CELL.finditer(xml) if is_stale else ())
        if cell["formula"] and cell["value"] not in (None, b"", b"0")
        if (attributes := dict(_ATTRIBUTE.findall(cell["attributes"]))).get(b"t") != b"e"
    }

    def repaired(cell: re.Match[bytes]) -> bytes:
        if not (cell["formula"] or clocks or b't="e"' in cell["attributes"]):
            return cell[0]
        attributes, value = dict(_ATTRIBUTE.findall(cell["attributes"])), cell["value"] or b""
        kind = attributes.get(b"t", b"n")
        is_placeholder = is_stale and value == b"0" and _column(attributes) not in calculated
        if kind == b"e":
            return _rewrite(cell, attributes, b"str", NO_VALUE.encode() + value)
        if cell["formula"] and (is_placeholder or (not value and kind == b"n")):
            return _rewrite(cell, attributes, b"str", UNCALCULATED.encode())
        clock = clocks.get(attributes.get(b"s", b""))
        if not (clock and value and kind == b"n" and abs(days := float(value)) < LONGEST_DURATION):
            return cell[0]
        if clock == "duration":
            return _rewrite(cell, attributes, b"n", b"%r" % round(days * 86_400, 6))
        return _rewrite(cell, attributes, b"str", _time_of_day(days).encode())

    return _CELL.sub(repaired, xml)


def _column(attributes: dict[bytes, bytes]) -> bytes:
    return attributes.get(b"r", b"").rstrip(b"0123456789")


def _rewrite(
    cell: re.Match[bytes], attributes: dict[bytes, bytes], kind: bytes, value: bytes
) -> bytes:
    """The cell at the same position, with no style or formula."""
    position = b' r="%b"' % attributes[b"r"] if b"r" in attributes else b""
    c, v = cell["prefix"] + b"c", cell["prefix"] + b"v"
    return b'<%b%b t="%b"><%b>%b</%b></%b>' % (c, position, kind, v, value, v, c)


def _time_of_day(days: float) -> str:
    seconds, milliseconds = divmod(round(abs(days) * 86_400_000), 1000)
    text = f"{'-' * (days < 0)}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{text}.{milliseconds:03}" if milliseconds else text


def _clock_styles(archive: zipfile.ZipFile) -> dict[bytes, Clock]:
    """The cell styles, by index, whose number format shows a time of day or a duration."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))  # expat bounds entity expansion
    formats = _BUILT_IN_FORMATS | {
        format.get("numFmtId", ""): format.get("formatCode", "")
        for format in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    return {
        b"%d" % index: clock
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if (clock := _clock(formats.get(style.get("numFmtId", ""), "")))
    }


def _clock(format: str) -> Clock | None:
    code = re.sub(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]|am/pm|general', "", format.lower())
    if re.search(r"\[[hms]+\]", code):
        return "duration"
    if re.search("[dy]", code) or not re.search("[hs]", code):
        return None
    return "time" if "h" in code else "duration"
