"""Reads a model's reply whole, showing the client only as much as is safe in the meantime."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto

from aiohttp import web
from multidict import CIMultiDict

from loopwarden.dialects.base import Dialect
from loopwarden.dialects.blanking import blanked
from loopwarden.dialects.bodies import (
    Changes,
    Json,
    Unreadable,
    as_object,
    as_text,
    dump,
    parse,
    parse_exactly,
)
from loopwarden.dialects.errors import UpstreamRefused, UpstreamUnreachable
from loopwarden.dialects.events import Event, EventParser
from loopwarden.gateway.reply.relay import LARGEST_WHOLE_REPLY, chunks, read_whole
from loopwarden.gateway.reply.writer import Writer
from loopwarden.gateway.request import Request
from loopwarden.gateway.upstream.client import Answer
from loopwarden.gateway.upstream.headers import end_to_end
from loopwarden.supervision.hooking import arguments_in
from loopwarden.trajectory.text import excerpt, redacted

LONGEST_UPSTREAM_ERROR = 1_000
MOST_EVENTS = 500_000
"""Of a stream that is read whole. An empty one takes fifty times its size in memory."""


class HoldBack(Enum):
    """From which event on a stream is kept from the client."""

    EVERYTHING = auto()
    CALLS = auto()
    ENDING = auto()


@dataclass(slots=True)
class Proposal:
    headers: CIMultiDict[str]
    status: int = 200
    whole: bytes | None = None
    """The body, if it was not streamed."""
    events: list[Event] = field(default_factory=list)
    shown: int = 0
    """How many of the events the client has had."""
    reply: Json = field(default_factory=dict)
    readable: bool = True
    complete: bool = True
    hooked: bool = False
    """The hooks have seen it already, on an earlier try of the request."""

    @classmethod
    def of(cls, answer: Answer) -> "Proposal":
        return cls(end_to_end(answer.response.headers), answer.response.status)

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def raw(self) -> bytes:
        return b"".join(one.raw for one in self.events) if self.whole is None else self.whole

    def stored(self, dialect: Dialect, key: str) -> bytes:
        """`raw` without the client's key. Empty if that cannot be taken out of a stream."""
        if self.whole is not None:
            return redacted(self.whole, key)
        events = blanked(self.events, key)
        joined = dump(dialect.assemble(events))
        is_clean = redacted(joined, key) == joined
        return redacted(b"".join(one.raw for one in events), key) if is_clean else b""

    def settle(self, dialect: Dialect) -> None:
        """Leave clients no way to assemble other calls than ours, or else count as unreadable."""
        if self.whole is None and self.readable:
            events = dialect.settled(self.events, self.shown, self.reply)
            self.readable = events is not None
            self.events = events or self.events

    def rewritten(self, dialect: Dialect, changes: Changes, shown: int) -> "Proposal | None":
        """The reply with other arguments in its calls, after the first `shown` events."""
        if self.whole is None:
            events = self.events[:shown] + dialect.rewritten_events(self.events[shown:], changes)
            changed = replace(self, events=events, reply=dialect.assemble(events))
        else:
            reply = dialect.rewritten(parse_exactly(self.whole), changes)
            changed = replace(self, whole=dump(reply), reply=reply)
        # Reading it back catches every kind of call, and of stream, that cannot take arguments.
        calls = [call for said in dialect.replies(changed.reply) for call in said.calls]
        made = {call.id: arguments_in(call.arguments) for call in calls}
        return changed if all(made.get(name) == changes[name] for name in changes) else None


def restored(request: Request, raw: bytes) -> Proposal | None:
    """A proposal from its `raw`, of which nothing has been shown.

    None if it is not in the form that this try of the request asks for.
    """
    is_whole = raw.lstrip().startswith(b"{")
    if not raw or is_whole == request.streamed:
        return None
    if is_whole:
        return Proposal(
            CIMultiDict({"Content-Type": "application/json"}), whole=raw, reply=parse(raw)
        )
    parser = EventParser()
    events = parser.feed(raw) + parser.finish()
    headers = CIMultiDict({"Content-Type": "text/event-stream"})
    return Proposal(headers, events=events, reply=request.dialect.assemble(events))


async def receive(
    request: Request, proposal: Proposal, answer: Answer, writer: Writer, hold_back: HoldBack
) -> None:
    """Raises `UpstreamUnreachable` if the reply breaks off, or is too large to hold."""
    if not answer.streams(request.streamed):
        proposal.whole = await read_whole(answer)
        try:
            proposal.reply = parse(proposal.whole)
        except Unreadable:
            proposal.readable = False
        return
    if hold_back is not HoldBack.EVERYTHING:
        await writer.open(proposal.headers)
        writer.splicer.begin(writer.hidden_usage)
    with answer.upstream.metrics.open_streams.track_inprogress():
        try:
            await _receive_events(proposal, answer, writer, hold_back)
        except Unreadable as error:
            raise UpstreamUnreachable(f"The upstream's reply was dropped: {error}.") from None
    proposal.reply = request.dialect.assemble(proposal.events)


async def deliver(request: Request, proposal: Proposal, writer: Writer) -> web.StreamResponse:
    if proposal.whole is None:
        await writer.open(proposal.headers)
        if not proposal.shown:
            writer.splicer.begin(writer.hidden_usage)
        return await writer.show(proposal.events[proposal.shown :])
    if writer.stream is not None:
        return await writer.fail(UpstreamUnreachable("The upstream did not stream its reply."))
    body, headers = proposal.whole, proposal.headers
    if writer.hidden_usage and proposal.readable:
        body = dump(request.dialect.with_usage(parse_exactly(body), writer.hidden_usage))
    headers.popall("content-length", None)
    headers.update(writer.ours.as_dict())
    return web.Response(body=body, status=proposal.status, headers=headers)


async def deliver_error(request: Request, proposal: Proposal, writer: Writer) -> web.StreamResponse:
    """Passes on an upstream's error as it came, or raises it if a stream is open."""
    if writer.stream is None:
        writer.hidden_usage = {}
        return await deliver(request, proposal, writer)
    raise UpstreamRefused(failure_of(request, proposal), proposal.status)


def failure_of(request: Request, proposal: Proposal) -> str:
    """An upstream's error, with its own reason."""
    message = as_text(as_object(proposal.reply.get("error")).get("message"))
    quoted = excerpt(message, LONGEST_UPSTREAM_ERROR, request.caller.key)
    return f"The upstream answered with status {proposal.status}. {quoted}".rstrip()


async def _receive_events(
    proposal: Proposal, answer: Answer, writer: Writer, hold_back: HoldBack
) -> None:
    parser, splicer, size = EventParser(), writer.splicer, 0
    holding, proposal.complete = hold_back is HoldBack.EVERYTHING, False

    def take(events: list[Event]) -> bytes:
        nonlocal holding
        passed = []
        for one in events:
            data = one.data()
            is_ending = splicer.is_ending(one, data)
            proposal.complete |= is_ending
            proposal.readable &= bool(data or is_ending or not one.payload)
            is_suspect = not proposal.readable or splicer.is_call(data)
            holding = holding or is_ending or (hold_back is HoldBack.CALLS and is_suspect)
            proposal.events.append(one)
            if not holding:
                proposal.shown += 1
                passed.append(splicer.pass_on(one, data))
        return b"".join(passed)

    async for chunk in chunks(answer):
        size += len(chunk)
        if size > LARGEST_WHOLE_REPLY:
            raise Unreadable(f"it is larger than {LARGEST_WHOLE_REPLY >> 20} MiB")
        if len(proposal.events) > MOST_EVENTS:
            raise Unreadable(f"it has more than {MOST_EVENTS:,} events")
        if passed := take(parser.feed(chunk)):
            await writer.write(passed)
        elif holding and writer.stream is not None and not proposal.complete:
            await writer.keep_alive()
    holding = True
    take(parser.finish())
    if not proposal.complete and not answer.is_framed:
        raise answer.upstream.failure(EOFError())
