"""The commands that suggest texts to label, and manage a classifier's labels."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from headwater.cli.connection import connect, dataset_id
from headwater.cli.options import Classifier, Fields, Json, ReadOptions, Url, parse_fields
from headwater.cli.printing import date, print_json, print_notices, print_table

if TYPE_CHECKING:
    from headwater.client.calls import Client

Pool = Annotated[
    str | None,
    Argument(help="A file or data set of texts.", show_default="the live version's data set"),
]
Traffic = Annotated[bool, Option("--traffic", help="Choose from the texts that monitoring kept.")]
Mislabeled = Annotated[bool, Option("--mislabeled", help="Offer texts whose label may be wrong.")]
TextColumn = Annotated[str | None, Option(show_default="as in training")]


def label(
    name: Classifier,
    data: Pool = None,
    traffic: Traffic = False,
    mislabeled: Mislabeled = False,
    text_column: TextColumn = None,
    retrain_every: Annotated[
        int | None,
        Option(
            min=0,
            help="Retrain after this many labels, and at the end. 0 turns that off.",
            show_default="10 if only a head is trained, else 0",
        ),
    ] = None,
    fields: Fields = None,
    read: ReadOptions = None,
    url: Url = None,
) -> None:
    """Label suggested texts at the terminal, one at a time."""
    from headwater.cli.label_prompt import LabelPrompt

    with connect(url) as client:
        source = {"traffic": traffic, "mislabeled": mislabeled, "text_column": text_column}
        source |= _pool(client, data, read) | parse_fields(fields)
        LabelPrompt(client, name, source, retrain_every).run()


def suggest(
    name: Classifier,
    data: Pool = None,
    count: int = 20,
    traffic: Traffic = False,
    mislabeled: Mislabeled = False,
    text_column: TextColumn = None,
    fields: Fields = None,
    read: ReadOptions = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """List the texts that are most worth labelling next."""
    with connect(url) as client:
        body = {"traffic": traffic, "mislabeled": mislabeled, "text_column": text_column}
        body |= _pool(client, data, read) | parse_fields(fields)
        reply = client.suggestions(name, count=count, **body)
    if as_json:
        print_json(reply)
        return
    rows = (
        (s.row, s.reason, s.label if s.labels is None else s.labels, s.prob, s.given, _text(s))
        for s in reply.results
    )
    print_table(["row", "reason", "guess", "prob", "given", "text"], rows)
    print_notices(reply.notices)


def labels(
    name: Classifier,
    add: Annotated[str | None, Option(metavar="TEXT", help="Give this text --label.")] = None,
    given: Annotated[
        list[str] | None,
        Option("--label", help="With --add, its label or labels; else list only this label."),
    ] = None,
    new: Annotated[bool, Option("--new", help="With --add: the label is a new class.")] = False,
    undo: Annotated[str | None, Option(metavar="ID", help="Take back one label.")] = None,
    delete: Annotated[
        str | None, Option(metavar="ID", help="Delete a labelled text, with its history.")
    ] = None,
    delete_all: Annotated[bool, Option("--delete-all", help="Delete every label.")] = False,
    download: Annotated[Path | None, Option(help="Save them all, as .csv or .parquet.")] = None,
    containing: Annotated[str | None, Option(help="List only the texts that hold this.")] = None,
    history: Annotated[bool, Option("--history", help="Also list replaced labels.")] = False,
    limit: Annotated[int, Option(help="How many labels to list.")] = 100,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """List a classifier's stored labels; or add, delete or download them."""
    actions = [one for one in (add, undo, delete, delete_all or None, download) if one is not None]
    if len(actions) > 1:
        raise typer.BadParameter(
            "Give one of --add, --undo, --delete, --delete-all and --download."
        )
    if actions and (containing or history or (given and add is None)):
        raise typer.BadParameter("--label, --containing and --history filter only the list.")
    given = given or []
    if add is None and len(given) > 1:
        raise typer.BadParameter("The list takes one --label.")
    with connect(url) as client:
        if add is not None:
            _add(client, name, add, given, new, as_json)
        elif download:
            client.download_labels(name, download)
        elif actions:
            _delete(client, name, undo, delete, as_json)
        else:
            filters = {"label": given or None, "containing": containing, "history": history}
            _list(client, name, limit, filters, as_json)


def _pool(client: "Client", data: str | None, read: list[str] | None) -> dict[str, Any]:
    if data is None:
        return {}
    dataset = dataset_id(client, data, read)
    if dataset != data:
        typer.echo(f"Uploaded as {dataset}. Give that id in place of the file next time.", err=True)
    return {"dataset": dataset}


def _add(
    client: "Client", name: str, text: str, given: list[str], new: bool, as_json: bool
) -> None:
    from headwater.cli.label_prompt import live_record

    several = len(given) > 1 or live_record(client, name).get("task") == "multi_label"
    if not (given or several):
        raise typer.BadParameter("--add needs a --label.")
    items = [(text, given if several else given[0])]
    reply = client.add_labels(name, items, new_labels=given if new else None)
    if as_json:
        print_json(reply)
        return
    typer.echo(f"Added {reply.ids[0]}. Labelled texts: {reply.total:,}.")
    print_notices(reply.notices)


def _delete(
    client: "Client", name: str, undo: str | None, delete: str | None, as_json: bool
) -> None:
    if undo is not None:
        reply = client.undo_label(name, undo)
    elif delete is not None:
        reply = client.delete_label(name, delete)
    else:
        reply = client.delete_labels(name, force=True)
    if as_json:
        print_json(reply)
    else:
        typer.echo(f"Deleted {reply.deleted:,}. Labelled texts: {reply.total:,}.")


def _list(client: "Client", name: str, limit: int, filters: dict[str, Any], as_json: bool) -> None:
    reply = client.labels(name, limit, **filters)
    if as_json:
        print_json(reply)
        return
    rows = (
        (g.id, date(g.created), g.label or g.labels, "replaced" * (not g.current), _text(g))
        for g in reply.data
    )
    print_table(["id", "created", "label", "", "text"], rows)
    typer.echo(f"Labelled texts: {reply.total:,}.")


def _text(item: Any) -> str:
    return " | ".join(side for side in (item.text, item.text_pair) if side is not None)
