"""The commands that train and call a tagger."""

from typing import Annotated

from typer import Argument, Option

from headwater.cli.connection import connect, dataset_id, wait_for
from headwater.cli.options import (
    Fields,
    Json,
    Model,
    ReadOptions,
    TextColumn,
    Texts,
    Url,
    Wait,
    given_texts,
    parse_fields,
)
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
    model: Model,
    texts: Texts = None,
    file: Annotated[
        str | None, Option(help="Tag a table's rows, and print the table as CSV with spans.")
    ] = None,
    text_column: TextColumn = None,
    fields: Fields = None,
    read: ReadOptions = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Find the spans in texts, or in the rows of a table."""
    given = given_texts(texts, file)
    with connect(url) as client:
        if file:
            body = {"model": model, "text_column": text_column} | parse_fields(fields)
            print_bulk_result(client, "tag", file, read, body, as_json)
            return
        reply = client.tag(model, given, **parse_fields(fields))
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
