"""The log: one line for each event, readable or in JSON."""

import json
import logging
import traceback
from collections.abc import Mapping
from datetime import UTC, datetime
from enum import StrEnum

from cachetools import TTLCache

from loopwarden.telemetry.metrics import Lapse, Metrics
from loopwarden.trajectory.text import excerpt

LONGEST_LINE = 2_000
QUIET_S = 60.0

log = logging.getLogger("loopwarden")


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class _Formatter(logging.Formatter):
    def __init__(self, form: LogFormat) -> None:
        super().__init__()
        self._form = form

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="seconds")
        level = record.levelname.lower()
        message = record.getMessage()
        if record.exc_info and record.exc_info[1]:
            message += f" ({origin(record.exc_info[1])})"
        message = excerpt(message, LONGEST_LINE)
        if self._form is LogFormat.TEXT:
            return f"{time} {level:<7} {message}"
        fields = getattr(record, "fields", {})
        return json.dumps({"time": time, "level": level, "message": message, **fields})


def configure(form: LogFormat) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(form))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    log.setLevel(logging.INFO)


def log_event(
    event: str, done: str, where: Mapping[str, object], reason: str, **more: object
) -> None:
    """Log an event. The readable line shows `where`, and the JSON has `more` too."""
    spelt = " ".join(f"{name}={value}" for name, value in where.items())
    fields = {**where, "event": event, **more, "reason": reason}
    log.info(f"{done} {spelt}: {reason}", extra={"fields": fields})


def origin(error: BaseException) -> str:
    """Name an exception's type and line, but not its message, which may quote a key."""
    frames = traceback.extract_tb(error.__traceback__)[-1:]
    return type(error).__name__ + "".join(f" at {one.filename}:{one.lineno}" for one in frames)


class Lapses:
    """Counts each time that the proxy fails open, and logs each cause at most once a minute."""

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._logged: TTLCache[str, bool] = TTLCache(256, QUIET_S)

    def report(self, lapse: Lapse, message: str) -> None:
        self._metrics.failed_open[lapse].inc()
        if message not in self._logged:
            self._logged[message] = True
            log.warning(message, extra={"fields": {"event": "failed_open", "part": lapse}})

    def watcher_crashed(self, name: str, error: BaseException) -> None:
        self.report(Lapse.WATCHER, f"Watcher {name} crashed and was skipped: {origin(error)}")
