"""Reads a model's reply whole, showing the client only as much as is safe in the meantime."""

from dataclasses import dataclass, field
from enum import Enum, auto

from aiohttp import web
from multidict import CIMultiDict

from loopwarden.dialects.bodies import Json, Unreadable, as_object, dump, parse, parse_exactly
from loopwarden.dialects.errors import UpstreamUnreachable
from loopwarden.dialects.events import Event, EventParser
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.reply.relay import LARGEST_WHOLE_REPLY, chunks, read_whole
from loopwarden.gateway.reply.writer import Outlet, with_usage
from loopwarden.gateway.upstream.client import Answer
from loopwarden.gateway.upstream.headers import end_to_end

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
    def usage(self) -> Json:
        return as_object(self.reply.get("usage"))

    @property
    def raw(self) -> bytes:
        return b"".join(one.raw for one in self.events) if self.whole is None else self.whole


def restored(exchange: Exchange, raw: bytes) -> Proposal | None:
    """A proposal from its `raw`, of which nothing has been shown.

    None if it is not in the form that this try of the request asks for.
    """
    is_whole = raw.lstrip().startswith(b"{")
    if not raw or is_whole == exchange.streamed:
        return None
    if is_whole:
        return Proposal(
            CIMultiDict({"Content-Type": "application/json"}), whole=raw, reply=parse(raw)
        )
    parser = EventParser()
    events = parser.feed(raw) + parser.finish()
    headers = CIMultiDict({"Content-Type": "text/event-stream"})
    return Proposal(headers, events=events, reply=exchange.dialect.assemble(events))


async def receive(
    exchange: Exchange, proposal: Proposal, answer: Answer, outlet: Outlet, hold_back: HoldBack
) -> None:
    """Raises `UpstreamUnreachable` if the reply breaks off, or is too large to hold."""
    if not answer.streams(exchange.streamed):
        proposal.whole = await read_whole(answer)
        try:
            proposal.reply = parse(proposal.whole)
        except Unreadable:
            proposal.readable = False
        return
    if hold_back is not HoldBack.EVERYTHING:
        await outlet.open(proposal.headers)
        outlet.splicer.begin(exchange.spent)
    with answer.upstream.metrics.open_streams.track_inprogress():
        try:
            await _receive_events(proposal, answer, outlet, hold_back)
        except Unreadable as error:
            raise UpstreamUnreachable(f"The upstream's reply was dropped: {error}.") from None
    proposal.reply = exchange.dialect.assemble(proposal.events)


async def deliver(exchange: Exchange, proposal: Proposal, outlet: Outlet) -> web.StreamResponse:
    if proposal.whole is None:
        await outlet.open(proposal.headers)
        if not proposal.shown:
            outlet.splicer.begin(exchange.spent)
        return await outlet.show(proposal.events[proposal.shown :])
    if outlet.stream is not None:
        return await outlet.fail(UpstreamUnreachable("The upstream did not stream its reply."))
    body, headers = proposal.whole, proposal.headers
    if exchange.spent and proposal.readable:
        body = dump(with_usage(parse_exactly(body), exchange.spent))
    headers.popall("content-length", None)
    headers.update(exchange.headers())
    return web.Response(body=body, status=proposal.status, headers=headers)


async def _receive_events(
    proposal: Proposal, answer: Answer, outlet: Outlet, hold_back: HoldBack
) -> None:
    parser, splicer, size = EventParser(), outlet.splicer, 0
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
            await outlet.write(passed)
        elif holding and outlet.stream is not None and not proposal.complete:
            await outlet.keep_alive()
    holding = True
    take(parser.finish())
    if not proposal.complete and not answer.is_framed:
        raise answer.upstream.failure(EOFError())
