"""Sends a supervised request upstream with its edits, and its reply back to the client."""

from contextlib import suppress

from aiohttp import web

from loopwarden.dialects.bodies import Unreadable, dump, parse, parse_exactly
from loopwarden.dialects.editing import apply_edits
from loopwarden.dialects.events import EventParser
from loopwarden.dialects.metering import Edges
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.journal import Journal
from loopwarden.gateway.judge import Judge
from loopwarden.gateway.relay import read_whole, relay, whole_reply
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
        request, dialect, edges = exchange.request, exchange.dialect, Edges()
        with await exchange.caller.upstream.send(request, body) as answer:
            if answer.ok:
                await self._judge.accept(exchange)
            response: web.StreamResponse
            try:
                if answer.is_stream:
                    endings = dialect.stream_endings
                    response = await relay(request, answer, exchange.headers(), edges, endings)
                else:
                    whole = await read_whole(answer)
                    edges.add(whole)
                    response = whole_reply(answer, whole, exchange.headers())
            finally:
                self._metrics.count_tokens(exchange.caller.name, dialect.usage(edges.usage()))
        if answer.ok and exchange.position.opened.records:
            self._note_ending(exchange, edges.tail(), answer.is_stream)
        return response

    def _note_ending(self, exchange: Exchange, tail: bytes, is_stream: bool) -> None:
        """A nudged model that answers at last has changed course, and sends no further request."""
        nudge, dialect = self._journal.open_nudge(exchange), exchange.dialect
        if nudge and exchange.history.native:
            with suppress(Unreadable):
                reply = dialect.assemble(EventParser().feed(tail)) if is_stream else parse(tail)
                if any(said.text and not said.calls for said in dialect.replies(reply)):
                    self._journal.recovered(exchange, nudge)
