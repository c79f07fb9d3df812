"""The program that `preloaded.py` installs in place of `python`."""

import json
import os
import signal
import socket
import sys
from pathlib import Path

folder = Path(sys.argv[0]).parent
match [word for word in sys.argv[1:] if word != "-P"]:
    case ["-m", module, *arguments] if module.partition(".")[0] == "headwater":
        pass
    case _:
        os.execv(sys.executable, [sys.executable, *sys.argv[1:]])

connection = socket.socket(socket.AF_UNIX)
connection.connect(str(folder / "socket"))
request = [[module, *arguments], dict(os.environ), str(Path.cwd())]
socket.send_fds(connection, [json.dumps(request).encode()], [0, 1, 2])
replies = connection.makefile()
pid = int(replies.readline())
link = folder / str(os.getpid())  # how a test finds the fork
link.unlink(missing_ok=True)
link.symlink_to(str(pid))
signal.signal(signal.SIGTERM, lambda number, _: os.kill(pid, number))
status = int(replies.readline())
link.unlink()
if status < 0:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.kill(os.getpid(), -status)
sys.exit(status)
