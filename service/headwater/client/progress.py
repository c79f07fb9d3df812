"""Progress bars, for a terminal or a notebook."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from headwater.schemas.jobs import Job


class Bar:
    """Appears with its first `show`, so that quick calls print nothing."""

    def __init__(self, wanted: bool | None) -> None:
        console = Console(stderr=True)
        self.wanted = console.is_terminal or console.is_jupyter if wanted is None else wanted
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TextColumn("{task.fields[note]}", markup=False),
            console=console,
            transient=console.is_terminal,
            redirect_stdout=False,
        )
        self._task = self._progress.add_task("", total=1, note="")

    def show(self, what: str, fraction: float, note: str = "") -> None:
        if self.wanted:
            self._progress.update(self._task, description=what, completed=fraction, note=note)
            self._progress.start()

    def show_job(self, job: Job) -> None:
        at = job.progress
        notes = [
            job.status,
            at and at.epoch is not None and f"epoch {at.epoch:.1f}",
            at and at.loss is not None and f"loss {at.loss:.3f}",
            at and at.eta_seconds and f"about {at.eta_seconds:.0f} s left",
        ]
        note = ", ".join(note for note in notes if isinstance(note, str))
        self.show(job.name or job.kind, at.fraction if at else 0, note)

    def close(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()


@contextmanager
def watching_downloads(http: httpx.Client, wanted: bool | None) -> Iterator[Bar]:
    """A bar for a call, which also shows any model that the server is fetching meanwhile."""
    bar, done = Bar(wanted), threading.Event()

    def watch() -> None:
        while not done.wait(0.5):
            with suppress(httpx.HTTPError, ValueError, KeyError):
                for model in http.get("v1/models", timeout=2).json()["data"]:
                    if model["download"] is not None:
                        bar.show(f"Downloading {model['id']}", model["download"])

    watcher = threading.Thread(target=watch, daemon=True)
    if bar.wanted:
        watcher.start()
    try:
        yield bar
    finally:
        done.set()
        if bar.wanted:
            watcher.join()
        bar.close()
