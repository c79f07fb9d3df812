"""The commands that set a classifier's monitoring and read its traffic."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

from headwater.cli.connection import connect
from headwater.cli.options import Classifier, Fields, Json, Url, parse_fields
from headwater.cli.printing import answer, date, escape, print_json, print_notices, print_table

if TYPE_CHECKING:
    from headwater.schemas.monitoring import Disagreement, Drift, KeptText, Traffic

SHOWN_EXAMPLES = 3


def monitor(
    name: Classifier,
    on: Annotated[bool | None, Option("--on/--off", help="Whether to record traffic.")] = None,
    sample: Annotated[float | None, Option(help="The share of predictions to record.")] = None,
    keep_text: Annotated[
        bool | None, Option(help="Whether to keep texts. --no-keep-text deletes those kept.")
    ] = None,
    keep_days: Annotated[float | None, Option(help="How long a text is kept.")] = None,
    shadow: Annotated[
        int | None, Option(help="A version that also answers, unseen. 0 for none.")
    ] = None,
    fields: Fields = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Show a classifier's monitoring settings, or change those that are given."""
    if on is False and sample:
        raise typer.BadParameter("Give --off or --sample, not both.")
    options = {
        "sample": 0 if on is False else sample,
        "keep_text": keep_text,
        "keep_days": keep_days,
    }
    changes: dict[str, Any] = {
        field: value for field, value in options.items() if value is not None
    }
    changes |= ({} if shadow is None else {"shadow": shadow or None}) | parse_fields(fields)
    with connect(url) as client:
        settings = client.monitoring(name)
        if on:
            settings = client.monitor(name, **changes)
        elif changes:  # only --on and --sample turn it on
            settings = client.monitor(name, **{"sample": settings.sample} | changes)
    if as_json:
        print_json(settings)
        return
    shown = settings.model_dump(exclude={"model", "notices"})
    print_table(list(shown), [list(shown.values())])
    print_notices(settings.notices)


def traffic(
    name: Classifier,
    hours: Annotated[
        float | None, Option(min=0, help="Only the last so many hours.", show_default="all")
    ] = None,
    texts: Annotated[
        Literal["all", "unfamiliar", "abstained"] | None, Option(help="List these kept texts.")
    ] = None,
    disagreements: Annotated[
        bool, Option("--disagreements", help="List where the shadow answered differently.")
    ] = False,
    limit: Annotated[int, Option(help="How many to list.")] = 100,
    delete: Annotated[
        Literal["texts", "all"] | None, Option(help="Delete the kept texts, or all the traffic.")
    ] = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Show a classifier's traffic, drift and live accuracy; or list or delete its kept texts."""
    if sum(map(bool, (hours is not None, texts, disagreements, delete))) > 1:
        raise typer.BadParameter("Give one of --hours, --texts, --disagreements and --delete.")
    with connect(url) as client:
        if delete:
            (client.delete_traffic if delete == "all" else client.delete_kept_texts)(name)
        elif texts:
            kept = client.kept_texts(name, None if texts == "all" else texts, limit)
            print_json(kept) if as_json else _print_texts(kept.data)
        elif disagreements:
            found = client.disagreements(name, limit)
            print_json(found) if as_json else _print_disagreements(found.data)
        else:
            since = None if hours is None else max(time.time() - 3600 * hours, 0)
            (print_json if as_json else _print_traffic)(client.traffic(name, since))


def _print_traffic(traffic: "Traffic") -> None:
    typer.echo(
        f"Predictions: {traffic.total:,}. Recorded: {traffic.count:,}. "
        f"Abstained: {traffic.abstained:,}. Dropped: {traffic.dropped:,}. "
        f"Kept texts: {traffic.kept_texts:,}."
    )
    if traffic.labels:
        rows = ((label, n, f"{n / traffic.count:.1%}") for label, n in traffic.labels.items())
        print_table(["label", "count", "share"], rows)
    for live in traffic.feedback:
        if live.count:
            typer.echo(
                f"Live accuracy of version {live.version}: {live.accuracy:.1%} of {live.count:,} "
                f"answers with feedback (95%: {live.ci_low:.1%} to {live.ci_high:.1%})."
            )
    if shadow := traffic.shadow:
        typer.echo(
            f"Shadow version {shadow.version} disagreed on {shadow.disagreed:,} "
            f"of {shadow.compared:,}."
        )
    if traffic.label_shift and traffic.label_shift.alarm:
        shifted = ", ".join(one.label for one in traffic.label_shift.labels)
        typer.echo(f"The mix of labels has changed. {escape(shifted)}")
    _print_drift(traffic.drift)
    print_notices(traffic.notices)


def _print_drift(drift: "Drift") -> None:
    if drift.status != "tested":
        typer.echo("Drift: not tested.")
        return
    typer.echo(
        f"Drift: {'ALARM' if drift.alarm else 'no alarm'}. {drift.unfamiliar:,} of the latest "
        f"{drift.texts:,} texts are unfamiliar, where {drift.expected:.0f} were expected."
    )
    for number, topic in enumerate(drift.topics, 1):
        typer.echo(f"Topic {number}, of {topic.count:,} texts")
        for text in topic.examples[:SHOWN_EXAMPLES]:
            typer.echo(f"  {escape(text)}")


def _print_texts(texts: Sequence["KeptText"]) -> None:
    rows = ((date(one.created), answer(one), one.prob, one.text) for one in texts)
    print_table(["created", "answer", "prob", "text"], rows)


def _print_disagreements(found: Sequence["Disagreement"]) -> None:
    rows = ((date(d.created), answer(d.served), answer(d.shadow), d.text) for d in found)
    print_table(["created", "served", "shadow", "text"], rows)
