"""Reads a point in time as people write one: `7d`, a date, or seconds since the epoch."""

import re
from datetime import UTC, datetime

from loopwarden.console.http import ApiError

LATEST = datetime(2200, 1, 1, tzinfo=UTC).timestamp()

_UNITS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800}
_AGO = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", re.ASCII)
_EPOCH = re.compile(r"0|\d{9,10}(\.\d+)?", re.ASCII)


def moment(name: str, text: str, now: float) -> float:
    """Return the time that a parameter names. A date or a time with no zone is in UTC."""
    text = text.strip()
    if ago := _AGO.fullmatch(text.lower()):
        return max(0.0, now - float(ago[1]) * _UNITS[ago[2]])
    try:
        seconds = float(text) if _EPOCH.fullmatch(text) else _timestamp(text)
    except (ValueError, OverflowError):
        advice = "write a time ago such as 12h or 7d, or a date such as 2026-03-01"
        raise ApiError(400, f"{name}: {advice}") from None
    return min(max(seconds, 0.0), LATEST)


def _timestamp(text: str) -> float:
    written = datetime.fromisoformat(text)
    return (written if written.tzinfo else written.replace(tzinfo=UTC)).timestamp()
