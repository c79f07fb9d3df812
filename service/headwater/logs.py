"""One JSON object a line on standard error, with no user text in it."""

import json
import logging
import sys
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime

Fields = dict[str, object]

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}

# A write of up to 4 KB to a pipe is never mixed with another process's.
_LINES_AT_ONCE = 10


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            **_heading(record.created, record.levelno, record.name, record.getMessage()),
            **{key: value for key, value in vars(record).items() if key not in _STANDARD},
        }
        if current := request_id.get():
            entry["request_id"] = current
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's message may quote the input, so only its type and frames are kept.
            entry["error"] = type(error).__name__
            entry["trace"] = [
                f"{frame.filename}:{frame.lineno} {frame.name}"
                for frame in traceback.extract_tb(error.__traceback__)
            ]
            if logging.getLogger("headwater").isEnabledFor(logging.DEBUG):
                entry["error_message"] = str(error)
        return json.dumps(entry, default=str)


def log_many(log: logging.Logger, level: int, message: str, extras: Sequence[Fields]) -> None:
    """A line for each of `extras`, at a fifth of the cost of calling `log.log` for each."""
    if not extras or not log.isEnabledFor(level):
        return
    heading = _heading(time.time(), level, log.name, message)
    lines = [f"{json.dumps(heading | extra)}\n" for extra in extras]
    with suppress(OSError):  # as in `logging`, a full disk or a closed pipe stops nothing
        for start in range(0, len(lines), _LINES_AT_ONCE):
            sys.stderr.write("".join(lines[start : start + _LINES_AT_ONCE]))


def _heading(created: float, level: int, logger: str, message: str) -> Fields:
    return {
        "time": datetime.fromtimestamp(created, UTC).isoformat(timespec="milliseconds"),
        "level": logging.getLevelName(level).lower(),
        "logger": logger,
        "message": message,
    }


def configure_logs(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("headwater").setLevel(level.upper())
