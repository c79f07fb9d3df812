"""Progress bars, for a terminal or a notebook."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec

import httpx
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from headwater.schemas.jobs import Job


class Bar:
    """Appears with its first `show`, so that quick calls print nothing."""

    def __init__(self, enabled: bool | None) -> None:
        console = Console(stderr=True)
        # In a notebook rich draws with ipywidgets, and without it prints only a warning.
        drawable = bool(find_spec("ipywidgets")) if console.is_jupyter else console.is_terminal
        self.enabled = drawable if enabled is None else enabled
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

    def show(self, title: str, fraction: float, note: str = "") -> None:
        if self.enabled:
            self._progress.update(self._task, description=title, completed=fraction, note=note)
            self._progress.start()

    def show_job(self, job: Job) -> None:
        progress = job.progress
        notes = [
            job.status,
            progress and progress.epoch is not None and f"epoch {progress.epoch:.1f}",
            progress and progress.loss is not None and f"loss {progress.loss:.3f}",
            progress and progress.eta_seconds and f"about {progress.eta_seconds:.0f} s left",
        ]
        note = ", ".join(note for note in notes if isinstance(note, str))
        self.show(job.name or job.kind, progress.fraction if progress else 0, note)

    def close(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()


@contextmanager
def download_progress(http: httpx.Client, enabled: bool | None) -> Iterator[Bar]:
    """A bar for a call, which also shows any model that the server is downloading."""
    bar, done = Bar(enabled), threading.Event()

    def watch() -> None:
        while not done.wait(0.5):
            with suppress(httpx.HTTPError, ValueError, KeyError):
                for model in http.get("v1/models", timeout=2).json()["data"]:
                    if model["download"] is not None:
                        bar.show(f"Downloading {model['id']}", model["download"])

    watcher = threading.Thread(target=watch, daemon=True)
    if bar.enabled:
        watcher.start()
    try:
        yield bar
    finally:
        done.set()
        if bar.enabled:
            watcher.join()
        bar.close()
