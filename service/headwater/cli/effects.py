"""The commands for stored fits: their effects, and their tables."""

from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from headwater.cli.connection import connect
from headwater.cli.options import Fields, Json, Plot, Url, parse_fields, parse_pairs
from headwater.cli.printing import escape, print_json

Format = Literal["text", "markdown", "latex"]


def effects(
    model: Annotated[str, Argument(help="A stored fit: NAME or NAME@VERSION.")],
    kind: Annotated[
        Literal["slopes", "means", "contrasts"], Argument(help="What to estimate.")
    ] = "slopes",
    variables: Annotated[
        list[str] | None, Argument(help="Predictors.", show_default="for slopes, all")
    ] = None,
    by: Annotated[list[str] | None, Option(help="Give the effects for each of its levels.")] = None,
    at: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=VALUE", help="Hold a predictor at a value. Repeat it for several."),
    ] = None,
    scale: Literal["link", "response"] | None = None,
    adjust: Literal["tukey", "holm", "bonferroni", "benjamini_hochberg", "none"] | None = None,
    format: Format = "text",
    plot: Plot = None,
    x_label: Annotated[str | None, Option(help="With --plot.")] = None,
    y_label: Annotated[str | None, Option(help="With --plot.")] = None,
    fields: Fields = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Estimate a stored fit's average slopes, marginal means or contrasts."""
    held: dict[str, list[str]] = {}
    for column, value in parse_pairs(at):
        held.setdefault(column, []).append(value)
    body: dict[str, Any] = {"by": by, "at": held, "scale": scale, "adjust": adjust}
    body |= {"report": None if as_json else format} | parse_fields(fields)
    with connect(url) as client:
        reply = client.effects(model, kind, variables or None, **body)
        if plot:
            reply.save_picture(plot, x_label=x_label, y_label=y_label)
    if as_json:
        print_json(reply)
    else:
        _print_lines(str(reply.report))


def table(
    models: Annotated[list[str], Argument(help="Stored fits. Several go side by side.")],
    format: Format = "text",
    rename: Annotated[
        list[str] | None, Option(metavar="TERM=NAME", help="Rename a term, or a column.")
    ] = None,
    titles: Annotated[
        list[str] | None, Option("--title", help="A heading. Give one for each fit.")
    ] = None,
    caption: str | None = None,
    digits: int = 4,
    url: Url = None,
) -> None:
    """Print stored fits as a table for a paper."""
    options = {"format": format, "titles": titles or None, "caption": caption, "digits": digits}
    with connect(url) as client:
        _print_lines(client.regression_table(models, rename=dict(parse_pairs(rename)), **options))


def _print_lines(text: str) -> None:
    typer.echo("\n".join(map(escape, text.splitlines())))
