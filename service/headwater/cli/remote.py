"""The commands that call a running server."""

import codecs
import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from headwater.cli.printing import escape, print_json, print_notices, print_table
from headwater_models.notices import Notice

if TYPE_CHECKING:
    from headwater.client.calls import Client
    from headwater.schemas.jobs import Job

Url = Annotated[
    str | None,
    Option(
        help="The server. Its key is HEADWATER_API_KEY.",
        envvar="HEADWATER_URL",
        show_default="http://127.0.0.1:8000",
    ),
]
Json = Annotated[bool, Option("--json", help="Print the reply as JSON.")]
Data = Annotated[str, Argument(help="A table's file, or a data set's id.")]
Fields = Annotated[
    list[str] | None,
    Option("--set", metavar="FIELD=VALUE", help="Any other field of the route; JSON or text."),
]
ReadOptions = Annotated[
    list[str] | None,
    Option(
        "--read", metavar="OPTION=VALUE", help="How to read the file, such as encoding=latin-1."
    ),
]
Plot = Annotated[Path | None, Option(help="Also save the picture, as .png or .svg.")]


def train(
    name: Annotated[str, Argument(help="The classifier's name.")],
    data: Data,
    text_column: Annotated[str | None, Option(show_default="text")] = None,
    label_column: Annotated[str | None, Option(show_default="label")] = None,
    method: Literal["auto", "head", "finetune", "mlp", "cnn"] = "auto",
    base: Annotated[str | None, Option(help="A served model.", show_default="minilm")] = None,
    test: Annotated[str | None, Option(help="A file or data set to report on.")] = None,
    wait: Annotated[bool, Option(help="Wait for the job, showing its progress.")] = True,
    fields: Fields = None,
    read: ReadOptions = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Train a classifier on a labelled table."""
    with _client(url) as client:
        body = {
            "text_column": text_column,
            "label_column": label_column,
            "method": method,
            "base": base,
            "test_dataset": test and _dataset(client, test, read),
        } | _fields(fields)
        job = client.train_classifier(name, _dataset(client, data, read), wait=False, **body)
        _print_job(_wait_for(client, job) if wait else job, as_json)


def classify(
    model: Annotated[str, Argument(help="NAME or NAME@VERSION.")],
    texts: Annotated[list[str] | None, Argument(show_default="each line of standard input")] = None,
    file: Annotated[
        str | None, Option(help="Classify a table's rows, and print the table as CSV with labels.")
    ] = None,
    text_column: Annotated[str | None, Option(help="With --file.", show_default="text")] = None,
    fields: Fields = None,
    read: ReadOptions = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Label texts, or the rows of a table."""
    if file and texts:
        raise typer.BadParameter("Give texts or --file, not both.")
    with _client(url) as client:
        if file:
            body = {"model": model, "text_column": text_column} | _fields(fields)
            _classify_table(client, file, read, body, as_json)
            return
        texts = texts or [line.rstrip("\r\n") for line in sys.stdin]
        reply = client.classify(model, texts, **_fields(fields))
    if as_json:
        print_json(reply)
        return
    answers = ((r.label or r.labels or r.values or r.value, r.prob) for r in reply.results)
    print_table(["answer", "prob", "text"], ((*a, t) for a, t in zip(answers, texts, strict=True)))
    print_notices(reply.notices)


def fit(
    data: Data,
    formula: Annotated[str, Argument(help="Such as 'mpg ~ wt + factor(cyl)'.")],
    family: Literal["gaussian", "binomial", "multinomial", "poisson"] = "gaussian",
    name: Annotated[str | None, Option(help="Store the fit under this name.")] = None,
    format: Literal["text", "markdown", "latex"] = "text",
    plot: Plot = None,
    fields: Fields = None,
    read: ReadOptions = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Fit a regression and print its table."""
    body = {"family": family, "name": name, "report": None if as_json else format} | _fields(fields)
    with _client(url) as client, _uploaded(client, data, read, keep=bool(name)) as dataset:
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
    with _client(url) as client:
        reply = client.next_token(prompt, **{"model": model, "top_k": top_k} | _fields(fields))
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
    with _client(url) as client:
        if id is None:
            found = client.jobs(limit=limit, results="full" if full else "summary")
            (print_json if as_json else _print_jobs)(found)
            return
        job = client.cancel(id) if cancel else client.job(id)
        job = _wait_for(client, job) if wait else job
        if delete:
            client.delete_job(job)
        _print_job(job, as_json)


def models(
    name: Annotated[str | None, Argument(help="One model.", show_default="all models")] = None,
    promote: Annotated[int | None, Option(help="Make this version live.")] = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """List models; or show one's versions, promote or roll back."""
    if name is None and promote is not None:
        raise typer.BadParameter("--promote needs a model's name.")
    with _client(url) as client:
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
            (v.version, "live" * v.live, _date(v.created), _metrics_line(v.metrics or {}, 3))
            for v in model.versions
        ),
    )


@contextmanager
def _client(url: str | None) -> Iterator["Client"]:
    from headwater.client.calls import Client
    from headwater.client.errors import HeadwaterError, JobFailedError, UnreachableError

    try:
        with Client(url) as client:
            yield client
    except (HeadwaterError, OSError, ValueError) as error:
        message = " ".join([str(error), *getattr(error, "__notes__", [])])
        typer.echo(f"Error: {escape(message)}", err=True)
        raise typer.Exit({UnreachableError: 3, JobFailedError: 4}.get(type(error), 1)) from None


def _pairs(assignments: list[str] | None) -> Iterator[tuple[str, str]]:
    for assignment in assignments or []:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise typer.BadParameter(f"{assignment!r} must be NAME=VALUE.")
        yield name, value


def _fields(assignments: list[str] | None) -> dict[str, Any]:
    fields = {}
    for name, value in _pairs(assignments):
        try:
            fields[name] = json.loads(value)
        except ValueError:
            fields[name] = value
    return fields


def _dataset(client: "Client", data: str, read: list[str] | None) -> str:
    if data.startswith("ds_") and not Path(data).exists():
        return data
    options: dict[str, list[str]] = {}
    for name, value in _pairs(read):
        options.setdefault(name, []).append(value)
    dataset = client.upload(data, **options)
    print_notices(dataset.notices)
    return dataset.id


@contextmanager
def _uploaded(client: "Client", data: str, read: list[str] | None, keep: bool) -> Iterator[str]:
    """A data set's id. If a file had to be uploaded, it is deleted afterwards, unless `keep`."""
    dataset = _dataset(client, data, read)
    try:
        yield dataset
    finally:
        if dataset != data and not keep:
            client.delete_dataset(dataset)


def _classify_table(
    client: "Client", data: str, read: list[str] | None, body: dict[str, Any], as_json: bool
) -> None:
    with _uploaded(client, data, read, keep=False) as dataset, TemporaryDirectory() as folder:
        job = client.bulk("classify", dataset, wait=False, **body)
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


def _wait_for(client: "Client", job: "Job") -> "Job":
    try:
        return client.wait(job)
    except KeyboardInterrupt:
        typer.echo(f"The job continues. To cancel it: headwater jobs {job.id} --cancel", err=True)
        raise


def _print_job(job: "Job", as_json: bool) -> None:
    if as_json:
        print_json(job)
        return
    _print_jobs([job])
    result = job.result or {}
    if "metrics" in result:
        measured = f" on {result['measured_on']}" if "measured_on" in result else ""
        typer.echo(f"\n{result['model']}@{result['version']}{measured}: ", nl=False)
        typer.echo(_metrics_line(result["metrics"], 5))
    if "promotion" in result:
        typer.echo(escape(result["promotion"]["reason"]))
    if job.error:
        typer.echo(escape(job.error.message))
    print_notices(Notice(**notice) for notice in result.get("notices", []))


def _print_jobs(found: Sequence["Job"]) -> None:
    rows = []
    for job in found:
        done = job.progress and f"{job.progress.fraction:.0%}"
        rows.append((job.id, job.kind, job.name, job.status, done, _date(job.created)))
    print_table(["job", "kind", "name", "status", "done", "created"], rows)


def _metrics_line(metrics: dict[str, Any], count: int) -> str:
    texts = [f"{name} {value:.4g}" for name, value in metrics.items() if isinstance(value, float)]
    return ", ".join(texts[:count])


def _date(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M}" if seconds else ""
