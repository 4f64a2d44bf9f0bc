"""Server-sent events."""

import re

from msgspec import Struct

from loopwarden.dialects.bodies import Json, Unreadable, dump, parse

LARGEST_EVENT = 32 << 20

_BLANK_LINE = re.compile(rb"\r\n\r\n|\n\r?\n|\r\r")


class Event(Struct, frozen=True):
    raw: bytes
    """As it arrived, with the blank line that ends it."""

    @property
    def payload(self) -> bytes:
        lines = self.raw.removeprefix(b"\xef\xbb\xbf").splitlines()
        return b"\n".join(line[5:] for line in lines if line.startswith(b"data:")).strip()

    @property
    def name(self) -> str:
        lines = self.raw.removeprefix(b"\xef\xbb\xbf").splitlines()
        names = [line[6:].removeprefix(b" ") for line in lines if line.startswith(b"event:")]
        return names[-1].decode(errors="replace") if names else ""

    def data(self) -> Json:
        """Empty for a comment, and for a payload that is no JSON object, such as `[DONE]`."""
        try:
            return parse(self.payload)
        except Unreadable:
            return {}


def event(data: Json, name: str = "") -> Event:
    heading = f"event: {name}\n".encode(errors="replace") if name else b""
    return Event(heading + b"data: " + dump(data) + b"\n\n")


def typed(kind: str, **fields: object) -> Event:
    """An event that is named after its `type`. The Anthropic SDK skips one that has no name."""
    return event({"type": kind, **fields}, kind)


class EventParser:
    """Finds whole events, wherever the network has split them."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> list[Event]:
        searched = max(0, len(self._buffer) - 3)
        self._buffer += chunk
        events, start = [], 0
        for ending in _BLANK_LINE.finditer(self._buffer, searched):
            events.append(Event(bytes(self._buffer[start : ending.end()])))
            start = ending.end()
        del self._buffer[:start]
        if len(self._buffer) > LARGEST_EVENT:
            raise Unreadable(f"a stream event is larger than {LARGEST_EVENT >> 20} MiB")
        return events

    def finish(self) -> list[Event]:
        """The last event, if the stream has ended without a blank line."""
        rest, self._buffer = bytes(self._buffer), bytearray()
        return [Event(rest)] if rest else []
