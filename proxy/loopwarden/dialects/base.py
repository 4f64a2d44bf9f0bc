"""The interface that each dialect implements, with the behaviour that most of them share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from loopwarden.dialects.bodies import (
    Changes,
    Json,
    Unreadable,
    as_count,
    as_object,
    as_text,
    raw_fields,
)
from loopwarden.dialects.errors import ProxyError
from loopwarden.dialects.events import Event
from loopwarden.dialects.handover import Handover
from loopwarden.dialects.provider import Provider
from loopwarden.dialects.splicing import Splicer, add_usage
from loopwarden.trajectory.edits import Placement
from loopwarden.trajectory.history import Place
from loopwarden.trajectory.messages import SYNTHETIC, Call, Message, Reply
from loopwarden.trajectory.text import fingerprint
from loopwarden.trajectory.usage import Usage

Items = list[Any]
"""A request's own list of messages or items. An edit leaves None where it has removed one."""


class Saying(Struct, frozen=True):
    """A reply of our own: `text`, or else one call of `tool` with `arguments`."""

    nonce: str
    time: int
    text: str
    tool: str = ""
    arguments: Json = {}

    def id(self, prefix: str) -> str:
        return f"{prefix}{SYNTHETIC}{self.nonce}"


class Expectation(Struct, frozen=True):
    """What a client will accept in reply, as far as its request shows."""

    tools: dict[str, Json]
    """The schema of each tool that the model may call."""
    call: bool
    json: bool
    stops: Sequence[object] = ()


class Dialect(ABC):
    name: ClassVar[str]
    provider: ClassVar[Provider]
    step_route: ClassVar[str]
    """How the route that asks for the model's next reply ends."""
    counting_route: ClassVar[str] = ""
    compacting_route: ClassVar[str] = ""
    default_routes: ClassVar[tuple[str, ...]]
    """Its part of the default for an upstream's `routes`."""
    toolless_routes: ClassVar[re.Pattern[str] | None] = None
    """Unsupervised routes on which a POST cannot make a model propose a call."""
    stored_routes: ClassVar[re.Pattern[str] | None] = None
    """Routes to something that the provider stores. The pattern's group is its id."""
    storing_route: ClassVar[str] = ""
    """How the route ends on which a POST stores something new, and returns its `id`."""
    socket_refusal: ClassVar[str] = ""
    """If set, a WebSocket on `step_route` is refused with these words."""
    history_field: ClassVar[str] = "messages"
    placement: ClassVar[Placement]
    """Where nudges go, unless the upstream's settings say otherwise."""
    stream_endings: ClassVar[tuple[bytes, ...]]
    """One of these is near the end of every stream that was not cut short."""
    call_marker: ClassVar[bytes]
    """Bytes found in every reply with a call. Their quotes keep a model's text from matching."""
    splicer: ClassVar[type[Splicer]]
    handover: ClassVar[Handover]
    keeps_history: ClassVar[bool] = False
    """Whether a request can refer to what the provider has stored."""
    limit_fields: ClassVar[tuple[str, ...]]
    """The fields that set the output limit. The first is used where a request has none."""
    takes_allowed_tools: ClassVar[bool] = False
    """Whether servers other than the provider's own can be expected to know `allowing`."""
    keeps_tools: ClassVar[bool] = False
    """Whether a history that the provider keeps also keeps its tools."""
    no_calls: ClassVar[object] = "none"
    """The `tool_choice` that forbids calls."""

    # Reading a request

    def serves(self, route: str) -> bool:
        """Whether a route that ends like one of this dialect's really is one."""
        return True

    def recognises(self, body: Json) -> bool:
        """Whether a recorded body, which comes without a route, shows that it is this dialect's."""
        return False

    def items(self, body: Json) -> Items:
        items = body.get(self.history_field)
        if not isinstance(items, list):
            raise Unreadable(f"`{self.history_field}` is not a list")
        return items

    def starts_reply(self, items: Items, index: int) -> bool:
        item = items[index]
        return isinstance(item, dict) and item.get("role") == "assistant"

    def next_reply(self, items: Items, start: int) -> int | None:
        return next((at for at in range(start, len(items)) if self.starts_reply(items, at)), None)

    @abstractmethod
    def read(self, items: Items, start: int, stop: int) -> Iterator[Message]:
        """Yield the messages in `items[start:stop]`, and skip items of unknown kinds."""

    @abstractmethod
    def expects(self, body: Json) -> Expectation: ...

    def is_streamed(self, body: Json) -> bool:
        return bool(body.get("stream"))

    def digests(self, raw: bytes, seed: int) -> tuple[int, int]:
        """Hashes of a body without its request to stream: with its history, and without."""
        fields = raw_fields(raw)
        setting = seed
        for name in sorted(fields.keys() - {"stream", "stream_options", self.history_field}):
            setting = xxh3_64_intdigest(fields[name], fingerprint(name, setting))
        return xxh3_64_intdigest(fields.get(self.history_field, raw), setting), setting

    def only_compacts(self, body: Json) -> bool:
        """Whether the request asks for a summary of the history, and not for its next step."""
        return False

    def answers_elsewhere(self, body: Json) -> bool:
        """Whether the model's output will be fetched later, where it cannot be checked."""
        return False

    # Editing a request

    @abstractmethod
    def nudge(self, items: Items, place: Place, text: str, placement: Placement) -> None:
        """Puts `text` after the entry at `place`, and moves nothing that comes before."""

    @abstractmethod
    def replace_result(self, items: Items, place: Place, call: int, text: str) -> bool:
        """Replaces the `call`th result of the entry at `place`, or the text of a prompt.

        Returns False if that kind of result holds no text, so that `text` has to follow it.
        """

    @abstractmethod
    def unsay(self, items: Items, start: int, shown: Items) -> None:
        """Takes `shown` off the front of the reply that follows `start`, as far as it is there."""

    @abstractmethod
    def scrub(self, items: Items) -> Items:
        """Remove our made-up ids from `items`. A call of ours becomes text, and its result goes."""

    @abstractmethod
    def results(self, answers: Sequence[tuple[Call, str]], said: Items) -> Items:
        """Build error results for the calls in `said`."""

    def halt_item(self, text: str) -> Json:
        return {"role": "assistant", "content": text}

    def halts_may_need_fitting(self, raw: bytes) -> bool:
        """Whether `fit_halts` could change a halt in this body."""
        return False

    def fit_halts(self, body: Json, halt_message: str = "") -> Json:
        """Give our halts in a history the fields that its provider demands of every reply."""
        return body

    def container_of(self, reply: Json) -> str:
        """The id of the sandbox in which the provider runs a reply's code."""
        return ""

    def in_container(self, body: Json, container: str) -> Json:
        return body

    def without_calls(self, body: Json) -> Json:
        # A `tool_choice` with no tools is refused, but a chain's tools may be at the provider.
        may_call = body.get("tools") or self.parent(body)
        return {**body, "tool_choice": self.no_calls} if may_call else body

    @abstractmethod
    def without_tools(self, body: Json, is_denied: Callable[[str], bool]) -> Json:
        """`body` without the tools that are denied, and without whatever refers to them."""

    def allowing(self, tools: list[Json]) -> Json | None:
        """The `tool_choice` that allows only `tools`, or no call, if the dialect has one."""
        return None

    def tool_name(self, tool: Json) -> str:
        return as_text(tool.get("name"))

    def limit_of(self, body: Json, reply: Json) -> int:
        """Find the output limit: the request's, or else the length at which the reply ended."""
        named = next(filter(None, (as_count(body.get(name)) for name in self.limit_fields)), 0)
        return named or self.usage(self.usage_in(reply)).output

    def with_limit(self, body: Json, limit: int) -> Json:
        named = [name for name in self.limit_fields if body.get(name)]
        return body | dict.fromkeys(named or self.limit_fields[:1], limit)

    # Mending calls with no result, and results with no call

    @abstractmethod
    def mended(self, step: Items, results: Items, orphans: dict[str, int]) -> Items:
        """The items of one step, with `results` added and `orphans` dropped."""

    def pairs_across(self, earlier: int, later: int) -> bool:
        """Whether a result after the reply at `later` may answer the reply before it."""
        return False

    def hides_calls(self, items: Items) -> bool:
        """Whether `items` may refer to calls that only the provider can see."""
        return False

    def offers_async_tools(self, body: Json) -> bool:
        """Whether a result may answer a call that was made several replies ago."""
        return False

    def needs_a_call(self, result: Json) -> bool:
        return True

    # History that the provider keeps

    def parent(self, body: Json) -> str | None:
        """The id under which the provider keeps what came before this request."""
        return None

    def kept_as(self, body: Json, reply_id: str) -> str | None:
        """The id by which a later request may go on from this one's reply."""
        return None

    def chained(self, body: Json, parent: str | None, items: Items) -> Json:
        """`body`, going on from `parent` with `items`."""
        return {**body, self.history_field: items}

    def resumed(self, body: Json, withheld: Json) -> Json:
        """`body`, with a request that never went upstream put back in front of it."""
        return self.chained(body, self.parent(withheld), self.items(withheld) + self.items(body))

    def references(self, body: Json) -> list[str]:
        """The ids of everything stored at the provider that the request would read."""
        return list(filter(None, [self.parent(body)]))

    # Replies

    @abstractmethod
    def assemble(self, events: Iterable[Event]) -> Json:
        """Build from a stream's events the reply as it would have come whole."""

    @abstractmethod
    def said(self, reply: Json) -> list[Items]:
        """Each of a reply's choices, as a client would add it to its history."""

    def replies(self, reply: Json) -> Sequence[Reply]:
        """What the model said, for each of its choices."""
        return [_joined(self.read(items, 0, len(items))) for items in self.said(reply)]

    def offered(self, reply: Json) -> Sequence[Reply]:
        """As `replies`, with every call that a client could run, and none that has already run."""
        pairs = zip(self.replies(reply), self.said(reply), strict=True)
        return [Reply(one.at, one.text, tuple(self._calls_in(said))) for one, said in pairs]

    @abstractmethod
    def _calls_in(self, said: Items) -> Iterable[Call]: ...

    @abstractmethod
    def settled(self, events: Sequence[Event], shown: int, reply: Json) -> list[Event] | None:
        """A stream from which every client assembles the calls of `reply`, or None if none can be.

        `reply` was assembled from `events`, of which the client has had the first `shown`.
        """

    def usage_in(self, reply: Json) -> Json:
        return as_object(reply.get("usage"))

    def with_usage(self, reply: Json, more: Json) -> Json:
        """`reply`, with the usage of replies that the client was not given added to its own."""
        return {**reply, "usage": add_usage(self.usage_in(reply), more)} if more else reply

    @abstractmethod
    def usage(self, reported: Json) -> Usage:
        """Reads a reply's `usage` object."""

    @abstractmethod
    def synthesise(self, request: Json, saying: Saying) -> Json:
        """Build a complete reply of our own to `request`."""

    @abstractmethod
    def stream(self, request: Json, reply: Json) -> Iterator[Event]:
        """Turn a reply from `synthesise` into events."""

    # Repairing a reply

    @abstractmethod
    def cuts_off_a_call(self, reply: Json) -> bool:
        """Whether the output limit has ended the reply within a call."""

    def may_rewrite(self, body: Json, reply: Json) -> bool:
        """Whether the model will next see its calls as the client has them, and accept them."""
        ids = [call.id for one in self.replies(reply) for call in one.calls]
        if len(self.said(reply)) != 1 or len(ids) != len(set(ids)):
            return False
        return not self._calls_are_fixed(body, reply)

    def _calls_are_fixed(self, body: Json, reply: Json) -> bool:
        """Whether the provider will hold to the calls that it made, as when it keeps a copy."""
        return bool(self.kept_as(body, "any"))

    @abstractmethod
    def rewritten(self, reply: Json, changes: Changes) -> Json:
        """Give function calls their new arguments, changing `reply` in place."""

    @abstractmethod
    def rewritten_events(self, held: Sequence[Event], changes: Changes) -> list[Event]:
        """Give streamed calls their new arguments. `held` has every event of every call."""

    # Errors

    def error(self, error: ProxyError) -> Json:
        kind = "api_error" if error.status >= 500 else "invalid_request_error"
        return {"error": {"message": error.signed, "type": kind, "param": None, "code": error.code}}


def _joined(messages: Iterable[Message]) -> Reply:
    replies = [message for message in messages if isinstance(message, Reply)]
    calls = tuple(call for reply in replies for call in reply.calls)
    return Reply(0, "\n".join(reply.text for reply in replies), calls)
