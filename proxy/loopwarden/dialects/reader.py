"""Reads a request's history at a cost that follows what is new in it.

An agent's next request usually begins with the very bytes of its last, up to the end of the list
of messages. That prefix is recognised by its hash, and only the rest is parsed. Any other
request is parsed whole, to the same result.
"""

import secrets
from collections import OrderedDict
from collections.abc import Generator
from typing import NamedTuple

from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from loopwarden.dialects.base import Dialect, Items
from loopwarden.dialects.bodies import Json, Unreadable, parse, raw_fields
from loopwarden.dialects.sizes import SLICE_MESSAGES, check_marks, read_slice
from loopwarden.trajectory.attempts import AttemptReader
from loopwarden.trajectory.history import History, Reading, extend
from loopwarden.trajectory.messages import SYNTHETIC_BYTES, Message
from loopwarden.trajectory.text import fingerprint
from loopwarden.trajectory.tuning import UNTUNED, Tuning

CACHED_ENTRIES = 30_000
LARGE = 1 << 20

# Where a known prefix ends is found from a landmark: the bytes before the last multiple of
# STRIDE within it. The next request has the same bytes in the same place.
STRIDE = 512
LANDMARK = 32
MOST_STRIDES = 512
MOST_LANDMARKS = 8_192
ENDS_PER_LANDMARK = 8

_PLACEHOLDER = secrets.token_hex(8)


class _Prefix(NamedTuple):
    start: int
    """Where the first message begins."""
    end: int
    """Where the last one ends."""
    messages: int
    history: History


class Reader:
    def __init__(self) -> None:
        self._attempts = AttemptReader()
        self._prefixes: OrderedDict[int, _Prefix] = OrderedDict()
        self._landmarks: OrderedDict[bytes, tuple[int, ...]] = OrderedDict()
        self._entries = 0

    def reading(self, key: str, tuning: Tuning = UNTUNED) -> Reading:
        return Reading(self._attempts, key, tuning)

    def read(
        self, dialect: Dialect, raw: bytes, reading: Reading
    ) -> Generator[None, None, tuple[Json, History, list[Message]]]:
        """The body with only its last message, the history, and the messages that had to be read.

        If the provider keeps the earlier messages, the body is whole and the history empty.
        It yields between the slices of a long history, so that its caller can do other work.
        """
        scope = fingerprint(f"{dialect.name} {reading.key}", reading.tuning.digest)
        known = self._recognise(raw, scope)
        resumed = known and _parse_rest(dialect, raw, known)
        if known and resumed:
            parsed, body, items = resumed
            history, start = known.history, known.messages
        else:
            check_marks(raw)
            parsed, body, history, start = raw, parse(raw), History(), 0
            items = dialect.items(body)
        if len(parsed) > LARGE:
            yield
        messages: list[Message] = []
        has_our_ids = (start > 0 and history.has_our_ids) or SYNTHETIC_BYTES in parsed
        if dialect.parent(body) is None:
            while start < len(items):
                stop = dialect.next_reply(items, start + SLICE_MESSAGES) or len(items)
                piece, start = read_slice(dialect, items, start, stop)
                messages += piece
                history = extend(history, piece, reading)
                if start < len(items) or len(parsed) > LARGE:
                    yield
            history = replace(history, has_our_ids=has_our_ids)
            if items and not dialect.starts_reply(items[-1:], 0):  # Or that reply may still grow.
                self._remember(dialect, raw, parsed, scope, len(items), history)
            body[dialect.history_field] = items[-1:]
        return body, history, messages

    def _recognise(self, raw: bytes, scope: int) -> _Prefix | None:
        last = len(raw) - len(raw) % STRIDE
        for at in range(last, max(0, last - MOST_STRIDES * STRIDE), -STRIDE):
            for end in self._landmarks.get(raw[at - LANDMARK : at], ()):
                if at <= end < at + STRIDE and raw[end : end + 1] == b",":
                    digest = xxh3_64_intdigest(memoryview(raw)[:end], scope)
                    if digest in self._prefixes:
                        return self._forget(digest)
        return None

    def _remember(
        self, dialect: Dialect, raw: bytes, parsed: bytes, scope: int, count: int, history: History
    ) -> None:
        span = _span(parsed, dialect.history_field) if len(raw) > STRIDE else None
        if span is None or not history.entries or history.entries[-1].speech:
            return  # A reply that nothing follows may still grow.
        start, end = span[0], span[1] + len(raw) - len(parsed)
        digest = xxh3_64_intdigest(memoryview(raw)[:end], scope)
        if end < STRIDE or digest in self._prefixes:
            return
        self._prefixes[digest] = _Prefix(start, end, count, history)
        self._entries += len(history.entries)
        while self._entries > CACHED_ENTRIES:
            self._forget(next(iter(self._prefixes)))
        at = end - end % STRIDE
        landmark = raw[at - LANDMARK : at]
        others = (other for other in self._landmarks.pop(landmark, ()) if other != end)
        self._landmarks[landmark] = (end, *others)[:ENDS_PER_LANDMARK]
        if len(self._landmarks) > MOST_LANDMARKS:
            self._landmarks.popitem(last=False)

    def _forget(self, digest: int) -> _Prefix:
        prefix = self._prefixes.pop(digest)
        self._entries -= len(prefix.history.entries)
        return prefix


def _parse_rest(dialect: Dialect, raw: bytes, known: _Prefix) -> tuple[bytes, Json, Items] | None:
    """Parses the request with one placeholder for all of the known messages."""
    rest = b'%b"%b"%b' % (raw[: known.start], _PLACEHOLDER.encode(), raw[known.end :])
    try:
        check_marks(rest)
        body = parse(rest)
        first, *new = dialect.items(body) or [None]
    except Unreadable:  # Another field began as the history did. The whole will tell.
        return None
    items = [None] * known.messages + new
    # The placeholder is missing if a second list of the same name has replaced the first.
    if first != _PLACEHOLDER or not new or not dialect.starts_reply(items, known.messages):
        return None
    return None if dialect.parent(body) else (rest, body, items)


def _span(raw: bytes, field: str) -> tuple[int, int] | None:
    """Where the content of a list begins and ends."""
    listed = raw_fields(raw).get(field)
    if listed is None or listed[0] != ord("["):
        return None
    start, ending = raw.find(listed[:STRIDE]), bytes(listed[-STRIDE:-1])
    return start + 1, start + len(listed) - 1 - (len(ending) - len(ending.rstrip()))
