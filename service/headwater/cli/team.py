"""The commands that manage keys and read the history."""

import re
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from headwater.cli.connection import connect
from headwater.cli.options import Fields, Json, Url, parse_fields
from headwater.cli.printing import date, escape, print_json, print_notices, print_table

if TYPE_CHECKING:
    from headwater.schemas.keys import Identity, Key, KeyUsage, NewKey

UNIT_SECONDS = {"m": 60, "h": 3600, "d": 86_400}
LIMITS = ("requests_per_minute", "max_jobs", "max_storage_mb")

KeyName = Annotated[str, Argument(help="The key's name or id.")]
Models = Annotated[
    list[str] | None, Option(help="A model that an inference key may call. Repeatable.")
]
Expires = Annotated[
    str | None, Option(help="From now, such as 12h or 90d; or a time in ISO 8601, by default UTC.")
]
Rate = Annotated[int | None, Option(help="The rate limit, on each replica.")]
MaxJobs = Annotated[int | None, Option(help="A member's unfinished jobs.")]
MaxStorage = Annotated[float | None, Option(help="A member's data sets, versions and labels.")]

keys = typer.Typer(help="Make, list, change and revoke keys.", no_args_is_help=True)


@keys.command()
def create(
    name: Annotated[str, Argument(help="The name that the history and the metrics show.")],
    role: Annotated[Literal["inference", "member", "admin"], Option(help="What it may do.")],
    model: Models = None,
    expires: Expires = None,
    requests_per_minute: Rate = None,
    max_jobs: MaxJobs = None,
    max_storage_mb: MaxStorage = None,
    replaces: Annotated[
        str | None, Option(help="Revoke this key, and take over its things and limits.")
    ] = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Make a key, and print its secret. It is never shown again."""
    limits = _given(model, expires, requests_per_minute, max_jobs, max_storage_mb)
    with connect(url) as client:
        made = client.create_key(name, role, replaces=replaces, **limits)
    (print_json if as_json else print_secret)(made)


@keys.command("list")
def list_keys(
    revoked: Annotated[bool, Option("--revoked", help="Also list the revoked keys.")] = False,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """List the named keys."""
    with connect(url) as client:
        (print_json if as_json else _print_keys)(client.keys(revoked=revoked))


@keys.command()
def show(
    key: Annotated[str | None, Argument(help="A name or id.", show_default="your own")] = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Show a key's role and limits, and what a member has made."""
    with connect(url) as client:
        found = client.key(key) if key else client.me()
    if as_json:
        print_json(found)
        return
    _print_keys([found])
    if found.usage:
        _print_usage(found.usage)


@keys.command()
def change(
    key: KeyName,
    model: Models = None,
    expires: Expires = None,
    requests_per_minute: Rate = None,
    max_jobs: MaxJobs = None,
    max_storage_mb: MaxStorage = None,
    fields: Fields = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Change the limits that are given. To remove one: --set expires=null."""
    limits = _given(model, expires, requests_per_minute, max_jobs, max_storage_mb)
    with connect(url) as client:
        changed = client.change_key(key, **limits | parse_fields(fields))
    print_json(changed) if as_json else _print_keys([changed])


@keys.command()
def revoke(
    key: KeyName,
    force: Annotated[bool, Option("--force", help="Even if it is the last admin key.")] = False,
    url: Url = None,
) -> None:
    """Revoke a key. What it made stays."""
    with connect(url) as client:
        client.revoke_key(key, force=force)


def history(
    model: Annotated[str | None, Argument(help="One model.", show_default="everything")] = None,
    key: Annotated[str | None, Option(help="Only what the key of this name did.")] = None,
    limit: Annotated[int, Option(help="How many entries to list.")] = 100,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """List who changed or deleted what, newest first."""
    with connect(url) as client:
        found = client.history(model, key=key, limit=limit)
    if as_json:
        print_json(found)
        return
    rows = (
        (date(e.created), e.key, e.action, e.model or e.subject, _pairs(e.before), _pairs(e.after))
        for e in found.data
    )
    print_table(["created", "key", "action", "on", "before", "after"], rows)


def print_secret(made: "NewKey") -> None:
    """Only the secret goes to standard output, so that a script can capture it."""
    typer.echo(made.key)
    typer.echo(f"Made the {made.role} key {made.name!r}. It is not shown again.", err=True)
    print_notices(made.notices)


def _given(models: list[str] | None, expires: str | None, *limits: float | None) -> dict[str, Any]:
    """`limits` are in the order of `LIMITS`."""
    fields = {"models": models, "expires": expires, **dict(zip(LIMITS, limits, strict=True))}
    if duration := re.fullmatch(r"(\d*\.?\d+)([mhd])", expires or ""):
        fields["expires"] = time.time() + float(duration[1]) * UNIT_SECONDS[duration[2]]
    return {name: value for name, value in fields.items() if value is not None}


def _print_keys(found: Sequence["Key | Identity"]) -> None:
    rows = []
    for one in found:
        status, limits = getattr(one, "status", "active"), one.model_dump(include=set(LIMITS))
        expires = date(one.expires or 0)
        rows.append((one.name, one.role, status, one.models, expires, _pairs(limits), one.id))
    print_table(["name", "role", "status", "models", "expires", "limits", "id"], rows)


def _print_usage(usage: "KeyUsage") -> None:
    typer.echo(f"Unfinished jobs: {usage.jobs:,}. Storage: {usage.storage_bytes / 2**20:,.2f} MB.")
    typer.echo(f"Models: {escape(', '.join(usage.models))}")
    typer.echo(f"Data sets: {', '.join(usage.datasets)}")


def _pairs(values: Mapping[str, Any] | None) -> str:
    return " ".join(f"{k}={value}" for k, value in (values or {}).items() if value is not None)
