"""How much a request may hold and still be read. No model's context window comes near these."""

import re

from loopwarden.dialects.base import Dialect, Items
from loopwarden.dialects.bodies import HUGE, Unreadable, check_text
from loopwarden.trajectory.messages import Message, Reply

MOST_MARKS = 1_000_000
"""Commas and opening brackets. Three bytes of JSON can take seventy in memory."""

MOST_MESSAGES = 50_000
MOST_CALLS = 1_024
"""In one reply."""

LONGEST_ARGUMENTS = 4 << 20
"""Of one call, in characters. Comparing them takes thirty times their size for a moment."""
MOST_AT_ONCE = 4_096
"""Messages and results with no reply between them. Nothing else runs while they are read."""

# A long history is worked on in slices, between which other requests get a turn.
SLICE_MESSAGES = 32
"""Those read, or copied to the transcript, in one slice."""
SLICE_WEIGHT = 256
"""Messages and calls together, past which a slice ends early."""
SLICE_ENTRIES = 64
"""Those shown to the watchers in one slice."""

_NOT_MARKS = bytes(set(range(256)) - set(b",[{"))
_BLOB = re.compile(rb'(?:data|url|result)"\s*:\s*"[\w+/=:;,.-]{4096,}+"')


def check_size(raw: bytes) -> None:
    if len(raw) > MOST_MARKS and len(raw.translate(None, _NOT_MARKS)) > MOST_MARKS:
        raise Unreadable(f"the body has more than {MOST_MARKS:,} commas and brackets")
    if len(raw) > HUGE:
        check_text(len(raw) - sum(blob.end() - blob.start() for blob in _BLOB.finditer(raw)))


def read_slice(dialect: Dialect, items: Items, start: int, stop: int) -> tuple[list[Message], int]:
    """The messages from `start`, and where they end: before `stop`, if they hold many calls."""
    if len(items) > MOST_MESSAGES:
        raise Unreadable(f"the history has more than {MOST_MESSAGES:,} messages")
    messages: list[Message] = []
    calls = unanswered = 0
    for message in dialect.read(items, start, stop):
        check_text(len(message.text))
        if isinstance(message, Reply):
            if any(len(call.arguments) > LONGEST_ARGUMENTS for call in message.calls):
                raise Unreadable(f"a call's arguments have over {LONGEST_ARGUMENTS >> 20} MiB")
            if calls + len(messages) > SLICE_WEIGHT:
                return messages, dialect.next_reply(items, messages[-1].at + 1) or stop
            calls, unanswered = calls + len(message.calls), 0
            if len(message.calls) > MOST_CALLS:
                raise Unreadable(f"a step has more than {MOST_CALLS:,} calls")
        elif (unanswered := unanswered + 1) > MOST_AT_ONCE:
            raise Unreadable(f"a step has more than {MOST_AT_ONCE:,} messages or results")
        messages.append(message)
    return messages, stop


def read_link(dialect: Dialect, items: Items) -> list[Message]:
    """Read what is new in a chained request. That is done in one go, under one step's limit."""
    messages: list[Message] = []
    start = calls = 0
    while start < len(items):
        piece, start = read_slice(dialect, items, start, len(items))
        messages += piece
        calls += sum(len(one.calls) for one in piece if isinstance(one, Reply))
        if calls + len(messages) > MOST_AT_ONCE:
            raise Unreadable(f"a link of a chain has more than {MOST_AT_ONCE:,} messages or calls")
    return messages
