"""A table as plain text, Markdown or LaTeX. Users' names never become markup."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from headwater_models.regression.options import ReportFormat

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
    "×": r"$\times$",
    "±": r"$\pm$",
    "θ": r"$\theta$",
}

Rows = list[list[str]]
Record = TypeVar("Record")


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    body: Rows
    footer: Rows
    notes: list[str]

    @staticmethod
    def of(
        title: str,
        records: Sequence[Record],
        columns: Mapping[str, Callable[[Record], str]],
        notes: Iterable[str] = (),
    ) -> "Table":
        """A row for each record, without the columns that are empty in all."""
        cells = {name: [cell(record) for record in records] for name, cell in columns.items()}
        cells = {name: column for name, column in cells.items() if any(column) or not records}
        body = [list(row) for row in zip(*cells.values(), strict=True)]
        return Table(title, list(cells), body, [], list(notes))

    def written(self, style: ReportFormat) -> str:
        return {"text": _text, "markdown": _markdown, "latex": _latex}[style](self)


def aligned(rows: Rows) -> list[str]:
    """Lines of plain text, with the first column to the left and the others to the right."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _text(table: Table) -> str:
    lines = aligned([table.header, *table.body, *table.footer])
    rule, end = "-" * max(map(len, lines)), 1 + len(table.body)
    parts = [printable(table.title), lines[0], rule, *lines[1:end], rule, *lines[end:]]
    parts += [rule] * bool(table.footer) + [printable(note) for note in table.notes]
    return "\n".join(parts).lstrip("\n") + "\n"


def _markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$#@]|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(text))

    def paragraph(text: str) -> str:  # also keeps it from starting a list or a code block
        return re.sub(r"^(\d*)([-+.)])", r"\1\\\2", escape(text).strip())

    lines = [
        f"| {' | '.join(map(escape, row))} |" for row in [table.header, *table.body, *table.footer]
    ]
    lines.insert(1, "|:---|" + "---:|" * (len(table.header) - 1))
    parts = [paragraph(table.title), "\n".join(lines), *map(paragraph, table.notes)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _latex(table: Table) -> str:
    def escape(text: str) -> str:
        return "".join(LATEX.get(character, character) for character in printable(text))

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
