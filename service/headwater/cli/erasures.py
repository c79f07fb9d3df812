"""The command that erases a text."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from headwater.cli.connection import connect, wait_for
from headwater.cli.options import Json, Url
from headwater.cli.printing import print_json, print_notices, print_table

if TYPE_CHECKING:
    from headwater.schemas.erasures import Erasure


def erase(
    containing: Annotated[
        str, Argument(help="The string. With -, it is read from standard input.")
    ] = "-",
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would go.")] = False,
    force: Annotated[bool, Option("--force", help="Even if it is very short or common.")] = False,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Erase every stored text that holds a string. It cannot be undone."""
    from headwater.schemas.erasures import Erasure

    if containing == "-":
        piped = not sys.stdin.isatty()
        containing = sys.stdin.read().rstrip("\r\n") if piped else typer.prompt("String", err=True)
    with connect(url) as client:
        job = wait_for(client, client.erase(containing, dry_run=dry_run, force=force, wait=False))
    print_json(job) if as_json else _print_erasure(Erasure.model_validate(job.result))


def _print_erasure(found: "Erasure") -> None:
    typer.echo(f"{'Would erase' if found.dry_run else 'Erased'} {found.texts:,} stored texts.")
    places: list[tuple[str, str, int | None]] = [
        *(("data set", one.id, one.count) for one in found.datasets),
        *(("labels", one.model, one.count) for one in found.labels),
        *(("traffic", one.model, one.count) for one in found.traffic),
        *(("report", f"{one.model}@{one.version}", one.count) for one in found.reports),
        *(("job", id, None) for id in found.jobs),
        *(("restarted job", id, None) for id in found.restarted_jobs),
        *(("cancelled job", id, None) for id in found.cancelled_jobs),
    ]
    if places:
        print_table(["from", "of", "count"], places)
    if rows := [(f"{v.model}@{v.version}", v.live, v.trained_on, v.holds) for v in found.versions]:
        typer.echo()
        print_table(["version", "live", "trained on it", "holds it in"], rows)
    if found.unknown_versions:
        typer.echo(f"\nMay have been trained on it: {', '.join(found.unknown_versions)}")
    print_notices(found.notices)
