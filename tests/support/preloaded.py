"""Starts Headwater's processes by forking one that has already imported torch and transformers.

Those imports take several seconds, and a run of the tests starts some hundred processes.
`python -m tests.support.preloaded FOLDER` listens for requests, and writes `FOLDER/python`: a
program to run in place of `python -m headwater`. That program passes its arguments, environment
and standard streams to a fork, and ends when and how the fork does.
"""

import gc
import json
import os
import runpy
import signal
import socket
import sys
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path

# Not polars, whose threads do not survive a fork.
LIBRARIES = (
    "torch",
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.tokenization_auto",
    "transformers.models.bert.modeling_bert",
    "transformers.models.gpt2.modeling_gpt2",
    "scipy.stats",
    "sklearn.linear_model",
    "alembic.command",
    "fastapi",
    "matplotlib.figure",
    "psycopg",
    "sqlalchemy.orm",
)


def listen(folder):
    """Returns only in a fork, with the connection that asked for it."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(folder / "socket"))
    listener.listen(64)
    program = Path(__file__).with_name("preloaded_python.py").read_text()
    (folder / "python").write_text(f"#!{sys.executable} -SI\n{program}")
    (folder / "python").chmod(0o700)
    for name in LIBRARIES:
        import_module(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # ended forks are reaped
    while True:
        connection, _ = listener.accept()
        if os.fork() == 0:
            listener.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return connection
        connection.close()


def supervise(pid, connection):
    """Report the process's id and then its exit status. Kill it if the requester dies first."""

    def kill_on_disconnect():
        with suppress(OSError):
            connection.recv(1)
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)

    threading.Thread(target=kill_on_disconnect, daemon=True).start()
    with suppress(OSError):
        connection.sendall(b"%d\n" % pid)
        connection.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    os._exit(0)


def main(folder):
    connection = listen(folder)
    message, streams, *_ = socket.recv_fds(connection, 2**20, 3)
    if pid := os.fork():
        supervise(pid, connection)
    connection.close()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.argv, variables, working_folder = json.loads(message)
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(working_folder)
    sys.path[:1] = filter(None, variables.get("PYTHONPATH", "").split(os.pathsep))
    sys.executable = str(folder / "python")  # so that its workers are forks too
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
