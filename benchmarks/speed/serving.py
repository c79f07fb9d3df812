"""One sentence a request, against Infinity. Both are servers, and both take default settings."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import numpy as np

from benchmarks.harness import alternate, serve
from benchmarks.peers.processes import infinity
from benchmarks.speed.bulk import agreement, exact
from benchmarks.speed.results import NO_BF16, Ratio
from benchmarks.speed.work import Caller, sentences
from headwater_models.transformer.hardware import has_bf16

CLIENTS, REQUESTS, IN_A_ROW = 32, 256, 40


def ask_headwater(caller, text):
    return caller.classify(text)[0]


def ask_infinity(caller, text):
    [scores] = caller.post("/classify", model="sentiment", input=[text])["data"]
    return [one["score"] for one in sorted(scores, key=lambda one: one["label"])]


def serving(rounds):
    """Requests a second from 32 clients, and one client's median wait."""
    with ExitStack() as running:
        start = running.enter_context
        servers = {
            "ours": (start(serve(env={"HEADWATER_DEVICE": "cpu"})), ask_headwater),
            "Infinity": (start(infinity()), ask_infinity),
        }
        if has_bf16():
            servers["Infinity bf16"] = (start(infinity("--dtype", "bfloat16")), ask_infinity)
        outputs, waits = {}, {name: [] for name in servers}

        def crowd(name):
            server, ask = servers[name]
            pending, outputs[name] = iter(range(REQUESTS)), np.zeros((REQUESTS, 2))

            def client(_):
                caller = Caller(server)
                for at in pending:
                    outputs[name][at] = ask(caller, sentences()[at])

            with ThreadPoolExecutor(CLIENTS) as threads:
                list(threads.map(client, range(CLIENTS)))

        def alone(name):
            server, ask = servers[name]
            caller = Caller(server)
            for text in sentences()[:IN_A_ROW]:
                began = time.perf_counter()
                ask(caller, text)
                waits[name].append(time.perf_counter() - began)

        seconds = alternate({name: partial(crowd, name) for name in servers}, rounds)
        alternate({name: partial(alone, name) for name in servers}, rounds)

    def ratio(work, peer, figures, unit):
        if peer not in servers:
            return Ratio(work, peer, note=NO_BF16)
        ours, theirs = (agreement(outputs[name], exact()[:REQUESTS]) for name in ("ours", peer))
        note = f"ours {ours}; theirs {theirs}"
        return Ratio(work, peer, figures["ours"], figures[peer], unit, note)

    rates = {name: REQUESTS / seconds[name] for name in servers}
    median = {name: statistics.median(waits[name][IN_A_ROW:]) * 1000 for name in servers}
    many, one = f"One sentence a request, {CLIENTS} clients", "One client, median latency"
    return [
        ratio(many, "Infinity", rates, "requests/s"),
        ratio(many, "Infinity bf16", rates, "requests/s"),
        ratio(one, "Infinity", median, "ms"),
        ratio(one, "Infinity bf16", median, "ms"),
    ]
