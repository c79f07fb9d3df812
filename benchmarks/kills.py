"""Random kills and freezes of the API, the workers, PostgreSQL and S3: is anything lost?

A client keeps uploading data sets, storing fits and submitting jobs, and retries as a program
would. Each round waits until all of that is getting through, then strikes two to four of the
parts at overlapping random moments. At the end a replica with an empty cache must have all that
was acknowledged, and every job must have exactly one result, equal to an undisturbed run's.
"""

import argparse
import random
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path

from benchmarks.harness import table
from benchmarks.kills_workload import Workload
from tests.support.server import HEADWATER, Process, Server, until
from tests.support.services import Postgres, Seaweed, free_ports, frozen
from tests.support.tiny_models import tiny_models

# The share of each part's faults that are kills. SeaweedFS takes 20 s to accept writes after one.
PARTS = {"API": 0.5, "worker": 0.5, "database": 0.5, "store": 0.2}
# Short, so that freezes of up to FREEZE_SECONDS fall on both sides of each timeout.
SETTINGS = {
    "HEADWATER_STORAGE_TIMEOUT_SECONDS": 1,
    "HEADWATER_WORKER_EXPIRY_SECONDS": 2,
    "HEADWATER_CHECKPOINT_SECONDS": 0.2,
    # The faults aim at the newest job, so they may hit it again and again before it checkpoints.
    "HEADWATER_MAX_ATTEMPTS": 1000,
    "HEADWATER_WORKER_NICE": 0,
    "HEADWATER_THREADS": 1,
}
FREEZE_SECONDS = 4


class Cluster:
    """One API and two workers, each with a data folder of its own, on PostgreSQL and SeaweedFS."""

    def __init__(self, stack, folder):
        self._stack, self._folder = stack, folder
        (folder / "s3").mkdir()
        self.database = stack.enter_context(Postgres())
        self.store = stack.enter_context(Seaweed(folder / "s3"))
        self._env = self.database.new_database() | self.store.new_store() | SETTINGS
        self._env["HEADWATER_MODEL"] = f"tiny-encoder={tiny_models()['tiny-encoder']}"
        [self.port] = free_ports(1)
        self.processes = {name: self._start(name) for name in ("api", "worker1", "worker2")}

    def new_replica(self):
        return Server("--no-worker", data_dir=self._folder / "replica", env=self._env)

    def restart_exited(self):
        """As a supervisor would. A process also exits if it starts while the database is down."""
        for name, process in self.processes.items():
            if process.process.poll() is not None:
                self.processes[name] = self._start(name)

    def strike(self, part, action, delay, duration):
        time.sleep(delay)
        if part in ("database", "store"):
            server = getattr(self, part)
            if action == "freeze":
                with server.frozen():
                    time.sleep(duration)
            else:
                server.kill()
                time.sleep(0.2)  # for its child processes to release their shared memory
                server.start()
            return
        process = self.processes["api"] if part == "API" else self._busy_worker()
        if action == "freeze":
            with frozen(process):
                time.sleep(duration)
        else:
            process.kill()

    def _busy_worker(self):
        """A running worker, preferring the one that started a job last."""

        def last_start(process):
            return max((ln for ln in process.log.splitlines() if "Job started" in ln), default="")

        workers = [process for name, process in self.processes.items() if name != "api"]
        return max((w for w in workers if w.process.poll() is None), key=last_start)

    def _start(self, name):
        serve = ["serve", "--no-worker", "--port", self.port]
        command = [*HEADWATER, *(serve if name == "api" else ["worker"])]
        process = Process([*command, "--data-dir", self._folder / name], self._env)
        return self._stack.enter_context(process)


def run_faults(cluster, workload, faults, chance):
    """Returns how often each part was struck by each action."""
    struck = Counter()
    with ThreadPoolExecutor(len(PARTS)) as pool:
        while (left := faults - struck.total()) > 0:
            since = time.monotonic()
            until(lambda t=since: cluster.restart_exited() or workload.working_since(t), 300)
            parts = chance.sample(list(PARTS), min(left, chance.randint(2, 4)))
            plan = [(part, "kill" if chance.random() < PARTS[part] else "freeze") for part in parts]
            timings = [(chance.uniform(0, 1), chance.uniform(0.1, FREEZE_SECONDS)) for _ in plan]
            strikes = [
                pool.submit(cluster.strike, *p, *t) for p, t in zip(plan, timings, strict=True)
            ]
            while wait(strikes, timeout=0.1).not_done:
                cluster.restart_exited()
            for strike in strikes:
                strike.result()
            struck.update(plan)
            print(f"{struck.total()} faults, {len(workload.jobs)} jobs", end="\r", flush=True)
    return struck


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options, began = parser.parse_args(), time.monotonic()
    with ExitStack() as stack:
        cluster = Cluster(stack, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        workload = Workload(f"http://127.0.0.1:{cluster.port}")
        with workload.running():
            struck = run_faults(cluster, workload, options.faults, random.Random(options.seed))
            since = time.monotonic()
            until(lambda: cluster.restart_exited() or workload.working_since(since), 300)
        with cluster.new_replica() as replica, replica.client() as client:
            checked, restarts = workload.verify(client)
    rows = [[part, struck[part, "kill"], struck[part, "freeze"]] for part in PARTS]
    table(["Part", "Kills", "Freezes"], rows, "Kills and freezes at random moments")
    print()
    table(["Acknowledged", "Count", "Intact"], [[k, len(v), sum(v)] for k, v in checked.items()])
    print(f"\nJobs restarted {sum(restarts)} times, one at most {max(restarts)}.")
    print(f"Replies: {dict(workload.replies)}.")
    print(f"It took {time.monotonic() - began:.0f} s.")
    assert all(map(all, checked.values()))


if __name__ == "__main__":
    main()
