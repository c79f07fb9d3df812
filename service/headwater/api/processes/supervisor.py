"""Runs several API processes on one port, and holds what they have in common.

Each is a new interpreter, since a fork is not safe once there are threads. Its standard input is a
socket, on which it gets first its channel to the supervisor, and then connections.
"""

import asyncio
import logging
import os
import signal
import socket
import sys
import time
from collections import deque
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from prometheus_client import CollectorRegistry, ProcessCollector

from headwater.api.processes.channel import Channel
from headwater.api.processes.handover import Sender
from headwater.api.processes.merged_metrics import Family, families_of, merge, totals_of
from headwater.api.rate_limits import RateLimits
from headwater.api.request_metrics import RequestMetrics
from headwater.settings import Settings
from headwater.storage.read_locks import remove_unless_read

# -P keeps the working folder, with whatever modules the user has there, off the import path.
HEADWATER = (sys.executable, "-P", "-m", "headwater")
_BACKLOG = 2048
_TICK_SECONDS = 1
_METRICS_SECONDS = 2  # a process that takes longer is counted as it last reported
_RETRY_SECONDS = 0.005
_EXIT_SECONDS = 5  # after draining
log = logging.getLogger(__name__)


def announce_address(listener: socket.socket) -> None:
    host, port, *_ = listener.getsockname()
    name = f"[{host}]" if ":" in host else host
    print(f"Headwater is at http://{name}:{port}", flush=True)


def restart_pause(last_pause: float, lived_seconds: float) -> float:
    """A process that keeps dying soon after it starts is restarted with a growing delay."""
    return 0.2 if lived_seconds > 10 else min(last_pause + 0.2, 5)


@dataclass(eq=False)
class _Child:
    process: asyncio.subprocess.Process
    sender: Sender
    channel: Channel = field(init=False)
    started: bool = False
    loaded: bool = False
    metrics: list[Family] = field(default_factory=list)


class Supervisor:
    """`environment` is that of the API processes, and `weights` the folder that they share."""

    def __init__(self, settings: Settings, environment: Mapping[str, str], weights: Path) -> None:
        self._settings = settings
        self._environment = environment
        self._weights = weights
        self._children: deque[_Child] = deque()
        self._waiting: deque[socket.socket] = deque()
        self._arrived = asyncio.Event()
        self._first_started = asyncio.Event()
        self._all_started = asyncio.Event()
        self._stopping = asyncio.Event()
        self._all_loaded = self._failed = False
        self._rate_limits = RateLimits()
        self._registry = CollectorRegistry()
        self._requests = RequestMetrics(self._registry)
        self._totals_of_ended: list[Family] = []
        ProcessCollector(registry=self._registry)

    async def run(self, listener: socket.socket) -> bool:
        """Serve until SIGTERM or Ctrl-C, then drain. Returns False if a process could not start."""
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)
        async with asyncio.TaskGroup() as tasks:
            for index in range(self._settings.api_processes):
                tasks.create_task(self._keep_running(first=index == 0))
            loops = self._accept(listener), self._hand_out(), self._tick()
            running = [tasks.create_task(loop) for loop in loops]
            await self._stopping.wait()
            for task in running:
                task.cancel()
        return not self._failed

    async def _keep_running(self, *, first: bool) -> None:
        pause = 0.0
        while not self._stopping.is_set():
            began = time.monotonic()
            status = await self._run_child(first=first)
            if self._stopping.is_set():
                return
            if not self._all_started.is_set():
                self._failed = True
                self._stopping.set()
                if status < 0:  # otherwise it has printed the cause
                    log.error("An API process died while starting", extra={"status": status})
                return
            log.warning("An API process ended; replacing it", extra={"status": status})
            pause = restart_pause(pause, time.monotonic() - began)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), pause)

    async def _run_child(self, *, first: bool) -> int:
        """Run one process until it ends or the server stops, and return its exit status."""
        ours, theirs = socket.socketpair()
        with theirs:
            process = await asyncio.create_subprocess_exec(
                *HEADWATER, "serve", "--supervised", stdin=theirs.fileno(), env=self._environment
            )
        child = _Child(process, Sender(ours, self._queue))
        connecting = asyncio.create_task(self._connect(child, first=first))
        ends = [asyncio.create_task(end) for end in (process.wait(), self._stopping.wait())]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        for task in (connecting, *ends):
            task.cancel()
        with closing(child.sender), suppress(ProcessLookupError):
            process.terminate()
            try:
                await asyncio.wait_for(process.wait(), self._settings.drain_seconds + _EXIT_SECONDS)
            except TimeoutError:
                process.kill()
        if child in self._children:
            self._children.remove(child)
        self._totals_of_ended = merge([*self._totals_of_ended, *totals_of(child.metrics)])
        return await process.wait()

    async def _connect(self, child: _Child, *, first: bool) -> None:
        if not first:  # they wait, so that an error which would stop them all is printed once
            await self._first_started.wait()
        ours, theirs = socket.socketpair()
        child.channel = await Channel.open(
            ours,
            {
                "started": partial(self._on_started, child),
                "loaded": partial(self._on_loaded, child),
                "all_loaded": lambda: self._all_loaded,
                "ask_others": partial(self._ask_others, child),
                "take": self._rate_limits.take,
                "count": self._requests.add,
                "metrics": self._metrics,
            },
        )
        if child.sender.offer(theirs):
            self._children.append(child)
        else:
            theirs.close()

    def _on_started(self, child: _Child) -> None:
        child.started = True
        self._first_started.set()
        if sum(one.started for one in self._children) == self._settings.api_processes:
            self._all_started.set()

    def _on_loaded(self, child: _Child) -> None:
        child.loaded = True
        log.info("API process ready", extra={"pid": child.process.pid})
        if sum(one.loaded for one in self._children) == self._settings.api_processes:
            self._all_loaded = True

    async def _ask_others(self, asker: _Child, function: str) -> None:
        seconds = self._settings.storage_timeout_seconds
        others = [child for child in self._children if child.started and child is not asker]
        await asyncio.gather(*(child.channel.ask(function, seconds=seconds) for child in others))

    async def _metrics(self) -> list[Family]:
        await self._update_metrics()
        own = [*families_of(self._registry), *self._totals_of_ended]
        return merge(own + [family for child in self._children for family in child.metrics])

    async def _update_metrics(self) -> None:
        async def update(child: _Child) -> None:
            reported = await child.channel.ask("metrics", seconds=_METRICS_SECONDS)
            child.metrics = reported or child.metrics

        await asyncio.gather(*(update(child) for child in self._children if child.started))

    async def _tick(self) -> None:
        """Save each process's counters in case it dies, and delete weights that none has loaded."""
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            await self._update_metrics()
            with suppress(OSError):
                os.utime(self._weights)  # or it would be swept as an abandoned scratch folder
                for folder in self._weights.glob("*/"):
                    await asyncio.to_thread(remove_unless_read, folder)

    async def _accept(self, listener: socket.socket) -> None:
        await self._all_started.wait()
        listener.setblocking(False)
        listener.listen(_BACKLOG)
        announce_address(listener)
        with listener:
            while True:
                while self._waiting:  # further connections wait in the listener's backlog
                    await asyncio.sleep(_RETRY_SECONDS)
                try:
                    connection, _ = await asyncio.get_running_loop().sock_accept(listener)
                except OSError:  # the client has left, or too many files are open
                    await asyncio.sleep(_RETRY_SECONDS)
                else:
                    if not self._offer(connection):
                        self._queue(connection)

    def _queue(self, connection: socket.socket) -> None:
        self._waiting.append(connection)
        self._arrived.set()

    async def _hand_out(self) -> None:
        """Offer again the connections that no process could take, or whose process has died."""
        while await self._arrived.wait():
            while self._waiting and self._offer(self._waiting[0]):
                self._waiting.popleft()
            if self._waiting:
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self._arrived.clear()

    def _offer(self, connection: socket.socket) -> bool:
        """To the next process in turn. A replacement first loads its models, unless it is alone."""
        only_loaded = self._all_loaded and any(child.loaded for child in self._children)
        for _ in range(len(self._children)):
            self._children.rotate(-1)
            child = self._children[-1]
            if (child.loaded if only_loaded else child.started) and child.sender.offer(connection):
                return True
        return False
