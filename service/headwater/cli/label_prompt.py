"""`headwater label`: shows one suggested text at a time, and stores each answer at once."""

import re
import uuid
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import typer

from headwater.cli.connection import wait_for
from headwater.cli.printing import escape, metrics_line, print_notices
from headwater.client.calls import Client
from headwater.client.errors import HeadwaterError, JobFailedError
from headwater.schemas.jobs import UNFINISHED, Job
from headwater.schemas.labelling import Suggestion

BATCH = 10
ROWS_TO_TUNE = 2000  # from this many labelled texts, `auto` retrains by fine-tuning
HELP = (
    "Enter accepts what is marked *. Or type a number, part of a name, or +NAME for a new label.\n"
    "/s skips, /u undoes, /r retrains, /l lists the labels, /q ends."
)
HELP_SEVERAL = "Join several labels with |. /n gives none."


@dataclass(frozen=True)
class Decision:
    suggestion: Suggestion
    label_id: str | None
    """None for a skip."""


def live_record(client: Client, name: str) -> dict[str, Any]:
    return next(version.record for version in client.model(name).versions if version.live)


def find_label(typed: str, shown: list[str], classes: list[str]) -> str:
    """The one label that `typed` means: by its name, its number in `shown`, or part of its name."""
    if typed in classes:
        return typed
    query = _fold(typed.removeprefix("+"))
    if not query:
        raise ValueError("A label cannot be blank.")
    found = [name for name in classes if _fold(name) == query]
    if not found and typed.startswith("+"):
        return typed[1:].strip()
    if not found and typed.isdecimal() and _is_numbered(classes) and 0 < int(typed) <= len(shown):
        return shown[int(typed) - 1]
    found = found or [n for n in classes if all(word in _fold(n) for word in query.split())]
    if not found:
        raise ValueError(f"No label matches. To add it, type +{typed}")
    if len(found) > 1:
        raise ValueError(f"{len(found)} labels match: {', '.join(found[:20])}")
    return found[0]


def _fold(text: str) -> str:
    return re.sub(r"[\s_-]+", " ", text.casefold()).strip()


def _is_numbered(classes: list[str]) -> bool:
    """Not if a label could be mistaken for its number."""
    return not any(name[:1].isdigit() for name in classes)


class LabelPrompt:
    def __init__(
        self, client: Client, name: str, source: dict[str, Any], retrain_every: int | None
    ) -> None:
        """`source` holds the fields of the request for suggestions."""
        self._client = client
        self._name = name
        self._source = {"count": BATCH, "labeller": f"terminal-{uuid.uuid4().hex[:6]}"} | source
        record = live_record(client, name)
        # A model that was made from names alone learns from the texts that are being labelled.
        adopted = () if record.get("data", {}).get("dataset") else ("dataset", "text_column")
        self._retraining = {field: source[field] for field in adopted if source.get(field)}
        self._every = BATCH * _retrains_quickly(record) if retrain_every is None else retrain_every
        self._several = record.get("task") == "multi_label"
        self._classes = list(client.labels(name, 1).counts)
        self._queue: deque[Suggestion] = deque()
        self._done: list[Decision] = []
        self._changes = 0  # since the last retraining was queued
        self._job: Job | None = None

    def run(self) -> None:
        typer.echo(f"{HELP}\n{HELP_SEVERAL}" if self._several else HELP)
        with suppress(EOFError):
            while self._fill_queue() and self._ask(self._queue[0]):
                pass
        given = sum(decision.label_id is not None for decision in self._done)
        typer.echo(f"\nLabels given: {given}.")
        self._finish_retraining()
        if self._every and self._changes:
            self._retrain()
            self._finish_retraining()

    def _fill_queue(self) -> bool:
        if not self._queue:
            reply = self._client.suggestions(self._name, **self._source)
            print_notices(reply.notices)
            self._queue.extend(reply.results)
        return bool(self._queue)

    def _ask(self, suggestion: Suggestion) -> bool:
        """Returns whether to go on. After a mistake or a failed call the same text comes again."""
        shown = list(dict.fromkeys([*suggestion.probs, *_guess(suggestion)]))
        self._show(suggestion, shown)
        answer = input("> ").strip()
        if answer == "/q":
            return False
        try:
            self._act(answer, suggestion, shown)
            self._follow_retraining()
        except (HeadwaterError, ValueError) as error:
            typer.echo(escape(str(error)), err=True)
        return True

    def _show(self, suggestion: Suggestion, shown: list[str]) -> None:
        row = f"Row {suggestion.row}, " if suggestion.row else ""
        typer.secho(f"\n{row}{suggestion.reason}", dim=True)
        for text in filter(None, (suggestion.text, suggestion.text_pair)):
            typer.secho("\n".join(map(escape, text.split("\n"))), bold=True)
        for number, name in enumerate(shown, 1):
            mark = "*" if name in _guess(suggestion) else " "
            key = number if _is_numbered(self._classes) else ""
            prob = f" ({suggestion.probs[name]:.0%})" if name in suggestion.probs else ""
            typer.echo(f" {mark} {key} {escape(name)}{prob}")

    def _act(self, answer: str, suggestion: Suggestion, shown: list[str]) -> None:
        match answer:
            case "":
                self._label(suggestion, _guess(suggestion))
            case "/n" if self._several:
                self._label(suggestion, [])
            case "/s":
                self._client.skip(self._name, suggestion)
                self._done.append(Decision(self._queue.popleft(), None))
            case "/u":
                self._undo()
            case "/r":
                self._finish_retraining()
                self._retrain()
                self._finish_retraining()
            case "/l":
                typer.echo(escape(", ".join(self._classes)))
            case _ if answer.startswith("/") and answer not in self._classes:
                typer.echo(HELP)
            case _:
                parts = answer.split("|") if self._several else [answer]
                labels = [find_label(part.strip(), shown, self._classes) for part in parts]
                self._label(suggestion, labels)

    def _label(self, suggestion: Suggestion, labels: list[str]) -> None:
        new = [name for name in dict.fromkeys(labels) if name not in self._classes]
        items = [(suggestion, labels[0] if suggestion.labels is None else labels)]
        labeller = self._source["labeller"]
        reply = self._client.add_labels(self._name, items, new_labels=new, labeller=labeller)
        typer.echo(f"Labelled {escape(', '.join(labels)) or 'with no label'}.")
        self._done.append(Decision(self._queue.popleft(), reply.ids[0]))
        self._classes += new
        self._changes += 1

    def _undo(self) -> None:
        if not self._done:
            raise ValueError("There is nothing to undo.")
        last = self._done[-1]
        if last.label_id is None:
            self._client.skip(self._name, last.suggestion, skipped=False)
        else:
            self._client.undo_label(self._name, last.label_id)
            self._changes += 1
        self._queue.appendleft(self._done.pop().suggestion)
        self._classes = list(self._client.labels(self._name, 1).counts)

    def _retrain(self) -> None:
        self._changes = 0
        self._job = self._client.retrain(self._name, wait=False, **self._retraining)

    def _follow_retraining(self) -> None:
        """The job runs while the user goes on labelling."""
        if self._job and self._client.job(self._job).status not in UNFINISHED:
            self._finish_retraining()
        if not self._job and 0 < self._every <= self._changes:
            self._retrain()

    def _finish_retraining(self) -> None:
        job, self._job = self._job, None
        if job is None:
            return
        try:
            result = wait_for(self._client, job).result or {}
        except JobFailedError as error:
            typer.echo(f"Retraining failed. The labels are kept. {escape(str(error))}", err=True)
            return
        score = metrics_line(result["metrics"], 1)
        if result["measured_on"]:
            score += f" on {result['metrics']['rows']:,} held-out texts"
        if result.get("scored_rows") == "suggested":
            score += ", which were suggested and are not typical"
        verdict = "is live" if result["promotion"]["promoted"] else "did not go live"
        typer.echo(f"{self._name}@{result['version']} {verdict}: {score}.")


def _retrains_quickly(record: dict[str, Any]) -> bool:
    """Whether retraining fits only a head."""
    if record.get("method") != "head":
        return False
    return bool(
        record["options"]["method"] == "head" or record["data"]["train_rows"] < ROWS_TO_TUNE
    )


def _guess(suggestion: Suggestion) -> list[str]:
    """What Enter gives: the text's present labels if it has any, or else the model's."""
    choices = (suggestion.given, suggestion.labels, [suggestion.label])
    return next(labels for labels in choices if labels is not None)
