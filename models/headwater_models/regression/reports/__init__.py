"""Results as tables in plain text, Markdown or LaTeX, and as the summaries that R prints."""

from collections.abc import Mapping
from dataclasses import replace

from headwater_models.regression.options import ReportFormat
from headwater_models.regression.reports.fits import several, single
from headwater_models.regression.reports.renaming import Renaming
from headwater_models.regression.reports.table_notes import table_notes
from headwater_models.regression.results import Fit


def report(
    fits: Mapping[str, Fit],
    style: ReportFormat,
    digits: int = 4,
    rename: Mapping[str, str] = {},
    caption: str | None = None,
) -> str:
    """One fit in full, or several side by side. Only plain text quotes the fits' notices."""
    first, *others = fits.values()
    notes, names = _notices if style == "text" else table_notes, Renaming(rename)
    table = several(fits, digits, notes, names) if others else single(first, digits, notes, names)
    names.check_all_used()
    return replace(table, title=table.title if caption is None else caption).written(style)


def _notices(fit: Fit) -> list[str]:
    return [notice.message for notice in fit.notices]
