"""How much a request may hold and still be read. No model's context window comes near these."""

from collections.abc import Iterator

from loopwarden.dialects.base import Dialect, Items
from loopwarden.dialects.bodies import Unreadable
from loopwarden.trajectory.messages import Message, Reply

MOST_MARKS = 1_000_000
"""Commas and opening brackets. Three bytes of JSON can take seventy in memory."""

MOST_MESSAGES = 50_000
MOST_CALLS = 1_024
"""In one reply."""

MOST_AT_ONCE = 4_096
"""Messages and results with no reply between them. Nothing else runs while they are read."""

_NOT_MARKS = bytes(set(range(256)) - set(b",[{"))


def check_marks(raw: bytes) -> None:
    if len(raw) > MOST_MARKS and len(raw.translate(None, _NOT_MARKS)) > MOST_MARKS:
        raise Unreadable(f"the body has more than {MOST_MARKS:,} commas and brackets")


def read_within_limits(dialect: Dialect, items: Items, start: int, stop: int) -> Iterator[Message]:
    if len(items) > MOST_MESSAGES:
        raise Unreadable(f"the history has more than {MOST_MESSAGES:,} messages")
    unanswered = 0
    for message in dialect.read(items, start, stop):
        if isinstance(message, Reply):
            unanswered = 0
            if len(message.calls) > MOST_CALLS:
                raise Unreadable(f"a step has more than {MOST_CALLS:,} calls")
        elif (unanswered := unanswered + 1) > MOST_AT_ONCE:
            raise Unreadable(f"a step has more than {MOST_AT_ONCE:,} messages or results")
        yield message
