"""Joins several streams into the one that a client sees."""

from abc import ABC, abstractmethod

from loopwarden.dialects.bodies import Json, as_object
from loopwarden.dialects.errors import ProxyError
from loopwarden.dialects.events import Event, event


class Splicer(ABC):
    """Joins streams after a veto, a hold, or a halt that follows status 200.

    Until a second stream begins or a keep-alive is sent, every event passes as it came.
    """

    def __init__(self, opening: Json) -> None:
        """`opening` is an empty reply of ours, for a stream that has to start before a model's."""
        self.shown_id = ""
        """The id that the client was first given."""
        self.streams_begun = 0
        self._spent: Json = {}
        self._spliced = False

    @abstractmethod
    def is_call(self, data: Json) -> bool:
        """Whether an event holds any part of a call that the client would run."""

    @abstractmethod
    def is_ending(self, one: Event, data: Json) -> bool:
        """Whether an event tells the client that the reply is over."""

    def begin(self, spent: Json) -> None:
        """Start on another stream. `spent` is the usage of all those before it."""
        self.streams_begun += 1
        self._spent = spent
        self._spliced |= bool(self.shown_id or spent)

    def pass_on(self, one: Event, data: Json) -> bytes:
        rewritten = self._rewrite(data) if data else data
        if not (self._spliced and data):
            return one.raw
        return b"" if rewritten is None else self._frame(rewritten)

    def keep_alive(self) -> bytes:
        """Build a real event that says nothing. Some clients' idle timers ignore comments."""
        self._spliced = True
        return b"".join(map(self._frame, self._keep_alive_events()))

    def error(self, body: Json, cause: ProxyError) -> bytes:
        """End the stream with `body`, which is `cause` in the dialect's JSON."""
        return self._frame(body)

    @abstractmethod
    def _rewrite(self, data: Json) -> Json | None:
        """The event as part of the joined stream, or None to drop it. Sees each event passed on."""

    @abstractmethod
    def _keep_alive_events(self) -> list[Json]: ...

    def _frame(self, data: Json) -> bytes:
        return event(data, "".join(str(data.get("type", "")).split())).raw


def add_usage(one: Json, other: Json) -> Json:
    """Adds two `usage` objects, however they nest their counts."""
    total = dict(one)
    for name, value in other.items():
        held = total.get(name)
        if isinstance(value, dict):
            total[name] = add_usage(as_object(held), value)
        elif isinstance(value, bool):  # A flag, such as OpenRouter's `is_byok`, is no count.
            total.setdefault(name, value)
        elif isinstance(value, int | float) and isinstance(held, int | float):
            total[name] = held + value
        elif held is None:
            total[name] = value
    return total
