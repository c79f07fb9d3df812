"""The commands that train and call a tagger."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from headwater.cli.connection import connect, dataset_id, wait_for
from headwater.cli.options import Fields, Json, ReadOptions, Url, Wait, parse_fields
from headwater.cli.printing import print_job, print_json, print_notices, print_table
from headwater.cli.remote import print_bulk_result


def train_tagger(
    name: Annotated[str, Argument(help="The tagger's name.")],
    data: Annotated[
        str, Argument(help="A CoNLL file, rows of text and spans, or a data set's id.")
    ],
    base: Annotated[str | None, Option(help="A served model.", show_default="minilm")] = None,
    dev: Annotated[str | None, Option(help="A file or data set to compare versions on.")] = None,
    test: Annotated[str | None, Option(help="A file or data set to report on.")] = None,
    wait: Wait = True,
    fields: Fields = None,
    read: ReadOptions = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Train a tagger, which finds names or other spans in texts."""
    options = {"base": base} | parse_fields(fields)
    with connect(url) as client:
        files = {"dataset": data, "dev_dataset": dev, "test_dataset": test}
        ids = {field: dataset_id(client, file, read) for field, file in files.items() if file}
        job = client.train_tagger(name, wait=False, **ids | options)
        print_job(wait_for(client, job) if wait else job, as_json)


def tag(
    model: Annotated[str, Argument(help="NAME or NAME@VERSION.")],
    texts: Annotated[list[str] | None, Argument(show_default="each line of standard input")] = None,
    file: Annotated[
        str | None, Option(help="Tag a table's rows, and print the table as CSV with spans.")
    ] = None,
    text_column: Annotated[str | None, Option(help="With --file.", show_default="text")] = None,
    fields: Fields = None,
    read: ReadOptions = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Find the spans in texts, or in the rows of a table."""
    if file and texts:
        raise typer.BadParameter("Give texts or --file, not both.")
    with connect(url) as client:
        if file:
            body = {"model": model, "text_column": text_column} | parse_fields(fields)
            print_bulk_result(client, "tag", file, read, body, as_json)
            return
        lines = (line.rstrip("\r\n") for line in sys.stdin)
        reply = client.tag(model, texts or lines, **parse_fields(fields))
    if as_json:
        print_json(reply)
        return
    print_table(
        ["input", "start", "end", "label", "prob", "text"],
        (
            (number, span.start, span.end, span.label, span.prob, span.text)
            for number, result in enumerate(reply.results, 1)
            for span in result.spans
        ),
    )
    print_notices(reply.notices)
