"""The arguments and options that several commands share, and their parsing."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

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
Plot = Annotated[Path | None, Option(help="Also save the picture, as .png, .svg or .pdf.")]
Model = Annotated[str, Argument(help="NAME or NAME@VERSION.")]
Texts = Annotated[list[str] | None, Argument(show_default="each line of standard input")]
TextColumn = Annotated[str | None, Option(help="With --file.", show_default="text")]
Classifier = Annotated[str, Argument(help="The classifier's name.")]
Wait = Annotated[bool, Option(help="Wait for the job, showing its progress.")]
OffTopicRate = Annotated[
    float | None, Option(help="Turn away off-topic texts, and this share of those on topic.")
]
Target = Annotated[
    str | None,
    Option(
        metavar="LABEL:MEASURE=VALUE",
        help="A precision, recall or false_positive_rate to keep, such as spam:precision=0.99.",
    ),
]


def given_texts(texts: list[str] | None, file: str | None) -> Iterable[str]:
    """The arguments, or else the lines of standard input, which are read only when iterated."""
    if file and texts:
        raise typer.BadParameter("Give texts or --file, not both.")
    return texts or (line.rstrip("\r\n") for line in sys.stdin)


def parse_pairs(assignments: list[str] | None) -> Iterator[tuple[str, str]]:
    for assignment in assignments or []:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise typer.BadParameter(f"{assignment!r} must be NAME=VALUE.")
        yield name, value


def parse_fields(assignments: list[str] | None) -> dict[str, Any]:
    fields = {}
    for name, value in parse_pairs(assignments):
        try:
            fields[name] = json.loads(value)
        except ValueError:
            fields[name] = value
    return fields


def parse_safeguards(off_topic_rate: float | None, target: str | None) -> dict[str, Any]:
    """Only those that are given, since null would turn the live version's off."""
    fields: dict[str, Any] = {} if off_topic_rate is None else {"off_topic_rate": off_topic_rate}
    if target is not None:
        if not (parts := re.fullmatch(r"(.+):(\w+)=(\d*\.?\d+(?:e-?\d+)?)", target)):
            raise typer.BadParameter("--target must be LABEL:MEASURE=VALUE, as in spam:recall=0.9.")
        fields["target"] = {"label": parts[1], parts[2]: float(parts[3])}
    return fields


def parse_label_names(labels: list[str]) -> list[str] | dict[str, str | None]:
    """Each is `name` or `name: description`."""
    parts = [label.partition(": ") for label in labels]
    described = {name: description or None for name, _, description in parts}
    if len(described) < len(labels):
        raise typer.BadParameter("A label is named twice.")
    return described if any(description for *_, description in parts) else list(described)
