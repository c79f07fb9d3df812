"""The commands that train, call and list models on a running server."""

import codecs
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from headwater.cli.connection import connect, dataset_id, uploaded, wait_for
from headwater.cli.options import (
    Classifier,
    Data,
    Fields,
    Json,
    Model,
    OffTopicRate,
    Plot,
    ReadOptions,
    Target,
    TextColumn,
    Texts,
    Url,
    Wait,
    given_texts,
    parse_fields,
    parse_label_names,
    parse_safeguards,
)
from headwater.cli.printing import (
    answer,
    date,
    escape,
    metrics_line,
    print_job,
    print_jobs,
    print_json,
    print_notices,
    print_table,
)
from headwater_models.notices import Notice

if TYPE_CHECKING:
    from headwater.client.calls import Client


def train(
    name: Classifier,
    data: Annotated[
        str | None, Argument(help="A table's file, or a data set's id. Optional with --label.")
    ] = None,
    labels: Annotated[
        list[str] | None,
        Option("--label", help="A label's name, or 'name: description'. Rows then need no label."),
    ] = None,
    text_column: Annotated[str | None, Option(show_default="text")] = None,
    label_column: Annotated[str | None, Option(show_default="label")] = None,
    method: Literal["auto", "head", "finetune", "mlp", "cnn"] = "auto",
    base: Annotated[str | None, Option(help="A served model.", show_default="minilm")] = None,
    test: Annotated[str | None, Option(help="A file or data set to report on.")] = None,
    off_topic_rate: OffTopicRate = None,
    target: Target = None,
    wait: Wait = True,
    fields: Fields = None,
    read: ReadOptions = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Train a classifier on a labelled table, or from the labels' names."""
    body: dict[str, Any] = {
        "labels": parse_label_names(labels) if labels else None,
        "text_column": text_column,
        "label_column": label_column,
        "method": method,
        "base": base,
    }
    body = {field: value for field, value in body.items() if value is not None}
    body |= parse_safeguards(off_topic_rate, target) | parse_fields(fields)
    if data is None and "labels" not in body:
        raise typer.BadParameter("Give a table, or name the labels with --label.")
    with connect(url) as client:
        body = {"test_dataset": test and dataset_id(client, test, read)} | body
        dataset = data and dataset_id(client, data, read)
        job = client.train_classifier(name, dataset, wait=False, **body)
        print_job(wait_for(client, job) if wait else job, as_json)


def retrain(
    name: Classifier,
    data: Annotated[
        str | None, Argument(help="A file or data set.", show_default="the live version's")
    ] = None,
    off_topic_rate: OffTopicRate = None,
    target: Target = None,
    wait: Wait = True,
    fields: Fields = None,
    read: ReadOptions = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Train a classifier again, with its options and all the labels given so far."""
    body = parse_safeguards(off_topic_rate, target) | parse_fields(fields)
    with connect(url) as client:
        if data:
            body["dataset"] = dataset_id(client, data, read)
        job = client.retrain(name, wait=False, **body)
        print_job(wait_for(client, job) if wait else job, as_json)


def classify(
    model: Model,
    texts: Texts = None,
    file: Annotated[
        str | None, Option(help="Classify a table's rows, and print the table as CSV with labels.")
    ] = None,
    text_column: TextColumn = None,
    fields: Fields = None,
    read: ReadOptions = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Label texts, or the rows of a table."""
    given = given_texts(texts, file)
    with connect(url) as client:
        if file:
            body = {"model": model, "text_column": text_column} | parse_fields(fields)
            print_bulk_result(client, "classify", file, read, body, as_json)
            return
        texts = list(given)
        reply = client.classify(model, texts, **parse_fields(fields))
    if as_json:
        print_json(reply)
        return
    answers = ((answer(r) or r.values or r.value, r.prob) for r in reply.results)
    print_table(["answer", "prob", "text"], ((*a, t) for a, t in zip(answers, texts, strict=True)))
    print_notices(reply.notices)


def fit(
    data: Data,
    formula: Annotated[str, Argument(help="Such as 'mpg ~ wt + factor(cyl)'.")],
    family: Annotated[str, Option(help="Such as binomial, poisson or ordinal.")] = "gaussian",
    name: Annotated[str | None, Option(help="Store the fit under this name.")] = None,
    format: Literal["text", "markdown", "latex"] = "text",
    plot: Plot = None,
    fields: Fields = None,
    read: ReadOptions = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Fit a regression and print its table."""
    body = {"family": family, "name": name, "report": None if as_json else format} | parse_fields(
        fields
    )
    with connect(url) as client, uploaded(client, data, read, keep=bool(name)) as dataset:
        reply = client.fit(dataset, formula, **body)
        if plot:
            reply.save_picture(plot)
    if as_json:
        print_json(reply)
    else:
        typer.echo("\n".join(map(escape, str(reply.report).split("\n"))))
        if reply.promotion:
            stored = f"Stored as {reply.model}@{reply.version}. {reply.promotion.reason}"
            typer.echo(escape(stored), err=True)


def next_(
    prompt: Annotated[str, Argument(show_default="the start of a document")] = "",
    model: str = "gpt2",
    top_k: int = 10,
    plot: Plot = None,
    fields: Fields = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Show a language model's likeliest next tokens."""
    with connect(url) as client:
        reply = client.next_token(prompt, **{"model": model, "top_k": top_k} | parse_fields(fields))
        if plot:
            reply.save_picture(plot)
    if as_json:
        print_json(reply)
        return
    rows = ((f'"{one.token}"', one.prob, "█" * round(40 * one.prob)) for one in reply.top)
    print_table(["token", "prob", ""], rows)
    typer.echo(f"Entropy: {reply.entropy_bits:.2f} bits")
    print_notices(reply.notices)


def jobs(
    id: Annotated[str | None, Argument(help="One job.", show_default="the latest jobs")] = None,
    wait: Annotated[bool, Option("--wait", help="Wait for the job.")] = False,
    cancel: Annotated[bool, Option("--cancel", help="Cancel the job.")] = False,
    delete: Annotated[bool, Option("--delete", help="Delete the record of an ended job.")] = False,
    limit: Annotated[int, Option(help="How many jobs to list.")] = 100,
    full: Annotated[bool, Option("--full", help="With --json, list whole results.")] = False,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """List jobs; or show, wait for, cancel or delete one."""
    if id is None and (wait or cancel or delete):
        raise typer.BadParameter("--wait, --cancel and --delete need a job's id.")
    with connect(url) as client:
        if id is None:
            found = client.jobs(limit=limit, results="full" if full else "summary")
            (print_json if as_json else print_jobs)(found)
            return
        job = client.cancel(id) if cancel else client.job(id)
        job = wait_for(client, job) if wait else job
        if delete:
            client.delete_job(job)
        print_job(job, as_json)


def models(
    name: Annotated[str | None, Argument(help="One model.", show_default="all models")] = None,
    promote: Annotated[int | None, Option(help="Make this version live.")] = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """List models; or show one's versions, promote or roll back."""
    if name is None and promote is not None:
        raise typer.BadParameter("--promote needs a model's name.")
    with connect(url) as client:
        if name is None:
            found = client.models()
            if as_json:
                print_json(found)
            else:
                rows = ((m.id, m.kind, m.version, m.origin, m.precision, m.error) for m in found)
                print_table(["model", "kind", "live", "origin", "loaded as", "error"], rows)
            return
        model = client.model(name) if promote is None else client.promote(name, promote)
    if as_json:
        print_json(model)
        return
    print_table(
        ["version", "", "created", "metrics"],
        (
            (v.version, "live" * v.live, date(v.created), metrics_line(v.metrics or {}, 3))
            for v in model.versions
        ),
    )


def print_bulk_result(
    client: "Client",
    operation: str,
    data: str,
    read: list[str] | None,
    body: dict[str, Any],
    as_json: bool,
) -> None:
    """Run a bulk job on a file or data set, print the new table, and delete what was stored."""
    with uploaded(client, data, read, keep=False) as dataset, TemporaryDirectory() as folder:
        job = client.bulk(operation, dataset, wait=False, **body)
        try:
            result = client.wait(job).result or {}
        finally:
            client.cancel(job)  # after Ctrl-C nobody will read its result
        print_notices(Notice(**notice) for notice in result["notices"])
        if as_json:
            print_json(client.frame(result["dataset"]).to_dicts())
        else:
            client.download_dataset(result["dataset"], path := Path(folder, "labels.csv"))
            with path.open("rb") as table:
                # The byte-order mark is for spreadsheets, and would confuse a program in a pipe.
                sys.stdout.buffer.write(table.readline().removeprefix(codecs.BOM_UTF8))
                shutil.copyfileobj(table, sys.stdout.buffer)
        client.delete_dataset(result["dataset"])
