"""Sends a supervised request upstream with its edits, and its reply back to the client."""

from collections.abc import Callable
from contextlib import suppress

from aiohttp import web

from loopwarden.dialects.base import Dialect
from loopwarden.dialects.bodies import Json, Unreadable, dump, parse, parse_exactly
from loopwarden.dialects.editing import apply_edits
from loopwarden.dialects.events import EventParser
from loopwarden.dialects.metering import Edges
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.journal import Journal
from loopwarden.gateway.judge import Judge
from loopwarden.gateway.relay import read_whole, relay, whole_reply
from loopwarden.gateway.upstream import Answer
from loopwarden.telemetry.metrics import Metrics


def outgoing(exchange: Exchange) -> bytes:
    if not exchange.edits:
        return exchange.raw
    return dump(apply_edits(exchange.dialect, parse_exactly(exchange.raw), exchange.edits))


class Forwarder:
    def __init__(self, judge: Judge, journal: Journal, metrics: Metrics) -> None:
        self._judge = judge
        self._journal = journal
        self._metrics = metrics

    async def forward(self, exchange: Exchange, body: bytes) -> web.StreamResponse:
        with await exchange.caller.upstream.send(exchange.request, body) as answer:
            if answer.ok:
                await self._judge.accept(exchange)
            # Some servers label a stream as plain text, or not at all.
            if answer.is_stream or (answer.ok and exchange.streamed):
                return await self._relay_stream(exchange, answer)
            return await self._relay_whole(exchange, answer)

    async def _relay_whole(self, exchange: Exchange, answer: Answer) -> web.Response:
        whole, edges = await read_whole(answer), Edges()
        edges.add(whole)
        self._count_tokens(exchange, edges)
        self._note_recovery(exchange, answer, lambda: parse(whole))
        return whole_reply(answer, whole, exchange.headers())

    async def _relay_stream(self, exchange: Exchange, answer: Answer) -> web.StreamResponse:
        dialect, edges = exchange.dialect, Edges()
        endings = dialect.stream_endings if answer.is_stream else ()
        try:
            return await relay(exchange.request, answer, exchange.headers(), edges, endings)
        finally:
            # A client may hang up as soon as it has the last event, which cancels this task.
            self._count_tokens(exchange, edges)
            self._note_recovery(exchange, answer, lambda: _finished(dialect, edges.tail()))

    def _count_tokens(self, exchange: Exchange, edges: Edges) -> None:
        self._metrics.count_tokens(exchange.caller.name, exchange.dialect.usage(edges.usage()))

    def _note_recovery(self, exchange: Exchange, answer: Answer, read: Callable[[], Json]) -> None:
        """A nudged model that answers at last has changed course, and sends no further request."""
        if not (answer.ok and exchange.position.opened.records and exchange.history.native):
            return
        if nudge := self._journal.open_nudge(exchange):
            with suppress(Unreadable):
                if any(said.text and not said.calls for said in exchange.dialect.replies(read())):
                    self._journal.recovered(exchange, nudge)


def _finished(dialect: Dialect, tail: bytes) -> Json:
    """The reply at the end of a stream. One that was cut short might have gone on to a call."""
    if not any(ending in tail for ending in dialect.stream_endings):
        raise Unreadable("the stream was cut short")
    return dialect.assemble(EventParser().feed(tail))
