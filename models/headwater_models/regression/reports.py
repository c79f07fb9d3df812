"""Fits as tables in plain text, Markdown or LaTeX. Users' names never become markup."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from headwater_models.regression.options import ReportFormat
from headwater_models.regression.results import Coefficient, Fit, Scores, Tested
from headwater_models.regression.statistics.table_notes import table_notes

LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # after a row's end, [ and * would be read as its arguments
    "]": "{]}",
    "*": "{*}",
    "²": r"\textsuperscript{2}",
    "χ": r"$\chi$",
    "λ": r"$\lambda$",
    "θ": r"$\theta$",
}
FAMILY_NAMES = {"quasi_poisson": "quasi-Poisson", "negative_binomial": "negative binomial"}
STARS = "* p < 0.05, ** p < 0.01, *** p < 0.001."

Rows = list[list[str]]
Notes = Callable[[Fit], list[str]]


@dataclass(frozen=True)
class _Table:
    title: str
    header: list[str]
    body: Rows
    footer: Rows
    notes: list[str]


def report(fits: Mapping[str, Fit], style: ReportFormat, digits: int = 4) -> str:
    """One fit in full, or several side by side. Only plain text quotes the fits' notices."""
    first, *others = fits.values()
    notes = _notices if style == "text" else table_notes
    table = _several(fits, digits, notes) if others else _single(first, digits, notes)
    return {"text": _text, "markdown": _markdown, "latex": _latex}[style](table)


def _notices(fit: Fit) -> list[str]:
    return [notice.message for notice in fit.notices]


def _estimates(fit: Fit) -> list[Coefficient]:
    return [*fit.coefficients, *(fit.thresholds or [])]


def _family(fit: Fit) -> str:
    return FAMILY_NAMES.get(fit.family, fit.family) + ", probit" * (fit.link == "probit")


def _single(fit: Fit, digits: int, notes_of: Notes) -> _Table:
    level = f"{100 * fit.confidence:g}%"
    columns: dict[str, Callable[[Coefficient], str]] = {
        "Term": lambda c: c.title,
        "Estimate": lambda c: _number(c.estimate, digits) or "n/a",
        "Std. error": lambda c: _number(c.std_error, digits),
        fit.test or "z": lambda c: _number(c.statistic, digits),
        "p": _p,
        f"{level} low": lambda c: _number(c.ci_low, digits),
        f"{level} high": lambda c: _number(c.ci_high, digits),
        "Odds ratio": lambda c: _number(c.odds_ratio, digits),
        "Rate ratio": lambda c: _number(c.rate_ratio, digits),
    }
    cells = {name: [cell(row) for row in _estimates(fit)] for name, cell in columns.items()}
    cells = {name: column for name, column in cells.items() if any(column)}
    figures = "; ".join(
        f"{name} = {value}" for name, value in _figures(fit, digits).items() if value
    )
    return _Table(
        f"{fit.formula} ({_family(fit)})",
        list(cells),
        [list(row) for row in zip(*cells.values(), strict=True)],
        [],
        [f"{figures}.", *notes_of(fit)],
    )


def _several(fits: Mapping[str, Fit], digits: int, notes_of: Notes) -> _Table:
    by_term = [{row.title: row for row in _estimates(fit)} for fit in fits.values()]
    body = []
    terms = [row.title for fit in fits.values() for row in fit.coefficients]  # thresholds go last
    for term in dict.fromkeys([*terms, *(term for rows in by_term for term in rows)]):
        found = [rows.get(term) for rows in by_term]
        body.append([term, *(_starred(row, digits) if row else "" for row in found)])
        errors = [_number(row.std_error, digits) if row else "" for row in found]
        if any(errors):
            body.append(["", *(f"({error})" if error else "" for error in errors)])
    figures = [
        {"Response": fit.response, "Family": _family(fit), **_figures(fit, digits)}
        for fit in fits.values()
    ]
    names = dict.fromkeys(name for each in figures for name, value in each.items() if value)
    footer = [[name, *(each.get(name, "") for each in figures)] for name in names]
    notes = [f"Standard errors in brackets. {STARS}"]
    if len({fit.n for fit in fits.values()}) > 1:
        notes.append("The fits use different rows, so their likelihoods cannot be compared.")
    notes += [f"{name}: {note}" for name, fit in fits.items() for note in notes_of(fit)]
    return _Table("", ["Term", *fits], body, footer, notes)


def _figures(fit: Fit, digits: int) -> dict[str, str]:
    held_out = fit.validation.held_out if fit.validation else Scores(n=0)
    numbers = {
        "R²" if fit.r_squared_kind != "uncentered" else "Uncentered R²": fit.r_squared,
        "Adjusted R²": fit.adjusted_r_squared,
        "Pseudo R²": fit.pseudo_r_squared,
        "Residual SD": fit.residual_sd,
        "Dispersion": fit.dispersion if fit.family == "quasi_poisson" else None,
        "θ": fit.theta,
        "Held-out R²": held_out.r_squared,
        "Held-out log loss": held_out.log_loss,
        "Held-out accuracy": held_out.accuracy,
        "λ": fit.penalty.lambda_ if fit.penalty else None,
    }
    likelihoods = {"Log-likelihood": fit.log_likelihood, "AIC": fit.aic, "BIC": fit.bic}
    figures = {
        "n": f"{fit.n:,}",
        "Trials": f"{fit.trials:,}" if fit.trials else "",
        "Event": fit.event or "",
        "Penalty": fit.penalty.type.replace("_", " ")
        if fit.penalty and fit.penalty.lambda_
        else "",
        **{name: _number(value, digits) for name, value in numbers.items()},
        **{name: "" if value is None else f"{value:.2f}" for name, value in likelihoods.items()},
        "Standard errors": fit.standard_errors or "",
    }
    if test := fit.model_test:
        df = ", ".join(str(df) for df in (test.df, test.df_denominator) if df is not None)
        name = "F" if test.distribution == "F" else "χ²"
        figures[name] = f"{_number(test.statistic, digits)} on {df} df, p {_p(test)}"
    return figures


def _number(value: float | None, digits: int) -> str:
    if value is None:
        return ""
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:#.{digits}g}".rstrip(".")


def _p(test: Tested) -> str:
    """From the logarithm, so that no p-value prints as 0."""
    if test.log10_p is None:
        return ""
    if test.log10_p > -300:
        return f"{10**test.log10_p:#.3g}"
    exponent = math.floor(test.log10_p + 0.0003)  # 9.995 rounds up to the next power
    return f"{10 ** (test.log10_p - exponent):.2f}e{exponent}"


def _starred(row: Coefficient, digits: int) -> str:
    stars = sum(row.p_value is not None and row.p_value < level for level in (0.05, 0.01, 0.001))
    return (_number(row.estimate, digits) or "n/a") + "*" * stars


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _text(table: _Table) -> str:
    rows = [
        [_printable(cell) for cell in row] for row in [table.header, *table.body, *table.footer]
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]
    rule, end = "-" * (sum(widths) + 2 * len(widths) - 2), 1 + len(table.body)
    parts = [_printable(table.title), lines[0], rule, *lines[1:end], rule, *lines[end:]]
    parts += [rule] * bool(table.footer) + [_printable(note) for note in table.notes]
    return "\n".join(parts).lstrip("\n") + "\n"


def _markdown(table: _Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$#@]|:(?=//)|(?<=www)\.", r"\\\g<0>", _printable(text))

    def paragraph(text: str) -> str:  # also keeps it from starting a list or a code block
        return re.sub(r"^(\d*)([-+.)])", r"\1\\\2", escape(text).strip())

    lines = [
        f"| {' | '.join(map(escape, row))} |" for row in [table.header, *table.body, *table.footer]
    ]
    lines.insert(1, "|:---|" + "---:|" * (len(table.header) - 1))
    parts = [paragraph(table.title), "\n".join(lines), *map(paragraph, table.notes)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _latex(table: _Table) -> str:
    def escape(text: str) -> str:
        return "".join(LATEX.get(character, character) for character in _printable(text))

    def section(rows: Rows) -> list[str]:
        lines = [" & ".join(map(escape, row)) + r" \\" for row in rows]
        return [*lines, r"\hline"] if rows else []

    lines = [
        r"\begin{table}",
        r"\centering",
        *([rf"\caption{{{escape(table.title)}}}"] if table.title else []),
        rf"\begin{{tabular}}{{l{'r' * (len(table.header) - 1)}}}",
        r"\hline",
        *section([table.header]),
        *section(table.body),
        *section(table.footer),
        r"\end{tabular}",
        *(rf"\par{{\footnotesize {escape(note)}}}" for note in table.notes),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
