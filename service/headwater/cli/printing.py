"""Prints tables and JSON. Markup and terminal control codes in users' text are escaped."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import typer

from headwater_models.notices import Notice

if TYPE_CHECKING:
    from headwater.schemas.classify import Classification
    from headwater.schemas.jobs import Job
    from headwater.schemas.monitoring import Answer

CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def escape(text: str) -> str:
    return CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def print_json(value: Any) -> None:
    from pydantic_core import to_jsonable_python

    typer.echo(json.dumps(to_jsonable_python(value)))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, name in enumerate(header):
        numeric = any(isinstance(row[index], int | float) for row in rows)
        table.add_column(Text(name), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_cell(value)) for value in row))
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def print_notices(notices: Iterable[Notice]) -> None:
    for notice in notices:
        typer.echo(f"Note: {escape(notice.message)}", err=True)


def print_job(job: "Job", as_json: bool) -> None:
    if as_json:
        print_json(job)
        return
    print_jobs([job])
    result = job.result or {}
    if result.get("metrics"):
        measured = f" on {result['measured_on']}" if result.get("measured_on") else ""
        typer.echo(f"\n{result['model']}@{result['version']}{measured}: ", nl=False)
        typer.echo(metrics_line(result["metrics"], 5))
    if "promotion" in result:
        typer.echo(escape(result["promotion"]["reason"]))
    if job.error:
        typer.echo(escape(job.error.message))
    print_notices(Notice(**notice) for notice in result.get("notices", []))


def print_jobs(found: Sequence["Job"]) -> None:
    rows = []
    for job in found:
        done = job.progress and f"{job.progress.fraction:.0%}"
        rows.append((job.id, job.kind, job.name, job.status, done, date(job.created)))
    print_table(["job", "kind", "name", "status", "done", "created"], rows)


def answer(result: "Classification | Answer") -> str | list[str] | None:
    """A classifier's label or labels, or why it gave none."""
    if result.abstained:
        return f"({result.abstained.replace('_', ' ')})"
    return result.label or result.labels


def metrics_line(metrics: dict[str, Any], count: int) -> str:
    if metrics.get("rows") == 0:
        return "not measured"
    texts = [f"{name} {value:.4g}" for name, value in metrics.items() if isinstance(value, float)]
    return ", ".join(texts[:count])


def date(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M}" if seconds else ""


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    if isinstance(value, float):
        return f"{value:.4g}"
    return "" if value is None else escape(str(value))
