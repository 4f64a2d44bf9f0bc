"""Finds a reply's usage at its edges, so that a stream can be relayed without being decoded."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from loopwarden.dialects.base import Dialect
from loopwarden.dialects.bodies import Json, as_object
from loopwarden.dialects.events import EventParser

HEAD = 4_096
TAIL = 16_384

# Inside a string the quotes are escaped, so a model's own text cannot match.
_USAGE = re.compile(rb'"usage"\s*:\s*(?=\{)')
_LONGEST_USAGE = 4_096
_SAMPLE = 8_192
_DECODER = json.JSONDecoder()


class Edges:
    """The first and the last bytes of a reply."""

    def __init__(self, call_marker: bytes = b"") -> None:
        self.size = 0
        self.called = False
        """Whether `call_marker` has gone by."""
        self._call_marker = call_marker
        self._head = b""
        self._tail: deque[bytes] = deque()
        self._tail_size = 0

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self.called = self.called or self._call_marker in chunk
        if len(self._head) < HEAD:
            self._head += chunk[:HEAD]
        self._tail.append(chunk)
        self._tail_size += len(chunk)
        while self._tail_size - len(self._tail[0]) >= TAIL:
            self._tail_size -= len(self._tail.popleft())

    def tail(self) -> bytes:
        return b"".join(self._tail)[-TAIL:]

    def ends_with(self, endings: Sequence[bytes]) -> bool:
        tail = self.tail()
        self.called = self.called or self._call_marker in tail  # It may have been split.
        return any(ending in tail for ending in endings)

    def usage(self) -> Json:
        """Anthropic reports input at the start and output at the end, so the two are merged."""
        return _usage(self._head, iter) | _usage(self.tail(), reversed)


def _usage(
    data: bytes, order: Callable[[list[re.Match[bytes]]], Iterator[re.Match[bytes]]]
) -> Json:
    for match in order(list(_USAGE.finditer(data))):
        text = data[match.end() : match.end() + _LONGEST_USAGE].decode(errors="replace")
        try:
            usage = as_object(_DECODER.raw_decode(text)[0])
        except (ValueError, RecursionError):
            continue
        return {name: value for name, value in usage.items() if value is not None}
    return {}


def length_of(dialect: Dialect, reply: Json) -> int:
    """The characters of a reply's text and calls."""
    replies = dialect.replies(reply)
    return sum(len(said.text) + sum(len(call.arguments) for call in said.calls) for said in replies)


def said_length(dialect: Dialect, edges: Edges, streamed: bool) -> int:
    """An estimate of `length_of`, for a reply of which only the edges were kept."""
    tail = edges.tail()
    if not (streamed and tail):
        return edges.size
    sample = tail[-_SAMPLE:]
    return (
        length_of(dialect, dialect.assemble(EventParser().feed(sample))) * edges.size // len(sample)
    )
