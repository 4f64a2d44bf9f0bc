"""What a dialect provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar

from msgspec import Struct

from loopwarden.dialects.bodies import Json, Unreadable
from loopwarden.dialects.errors import ProxyError
from loopwarden.dialects.events import Event
from loopwarden.trajectory.edits import Placement
from loopwarden.trajectory.history import Place
from loopwarden.trajectory.messages import PREFIX, Message, Reply
from loopwarden.trajectory.usage import Usage

Items = list[Any]
"""A request's own list of messages, blocks or items."""


class Stamp(Struct, frozen=True):
    """What makes a reply of ours unique."""

    nonce: str
    time: int


class Dialect(ABC):
    name: ClassVar[str]
    history_field: ClassVar[str] = "messages"
    placement: ClassVar[Placement]
    """Where nudges go, unless the upstream's settings say otherwise."""
    stream_endings: ClassVar[tuple[bytes, ...]]
    """One of these is near the end of every stream that was not cut short."""

    # Requests

    def items(self, body: Json) -> Items:
        items = body.get(self.history_field)
        if not isinstance(items, list):
            raise Unreadable(f"`{self.history_field}` is not a list")
        return items

    def starts_reply(self, items: Items, index: int) -> bool:
        item = items[index]
        return isinstance(item, dict) and item.get("role") == "assistant"

    @abstractmethod
    def read(self, items: Items, start: int, stop: int) -> Iterator[Message]:
        """The messages in `items[start:stop]`. What it does not know, it passes over."""

    @abstractmethod
    def nudge(self, items: Items, place: Place, text: str, placement: Placement) -> None:
        """Puts `text` after the entry at `place`, and moves nothing that comes before."""

    # Replies

    @abstractmethod
    def assemble(self, events: Iterable[Event]) -> Json:
        """The body that a stream would have had, had it not been streamed."""

    @abstractmethod
    def replies(self, reply: Json) -> Sequence[Reply]:
        """What the model said, for each of its choices."""

    @abstractmethod
    def usage(self, reported: Json) -> Usage:
        """Reads a reply's `usage` object."""

    @abstractmethod
    def synthesise(self, request: Json, text: str, stamp: Stamp) -> Json:
        """A complete reply to `request` that says `text`."""

    @abstractmethod
    def stream(self, request: Json, reply: Json) -> Iterator[Event]:
        """The events for a reply from `synthesise`."""

    def error(self, error: ProxyError) -> Json:
        kind = "api_error" if error.status >= 500 else "invalid_request_error"
        return {"error": {"message": said(error), "type": kind, "param": None, "code": error.code}}


def said(error: ProxyError) -> str:
    return f"{PREFIX} {str(error).removeprefix(PREFIX).strip()}"
