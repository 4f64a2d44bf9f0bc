"""Asks the model, and accounts for what that costs."""

from collections.abc import Callable
from contextlib import suppress

from aiohttp import web

from loopwarden.dialects.base import Dialect
from loopwarden.dialects.bodies import Json, Unreadable, as_object, parse
from loopwarden.dialects.events import EventParser
from loopwarden.dialects.metering import Edges
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.journal import Journal
from loopwarden.gateway.judge import Judge
from loopwarden.gateway.outlet import Outlet
from loopwarden.gateway.proposals import HoldBack, Proposal, receive
from loopwarden.gateway.relay import read_whole, relay, whole_reply
from loopwarden.gateway.upstream import Answer


class Asker:
    def __init__(self, judge: Judge, journal: Journal) -> None:
        self._judge = judge
        self._journal = journal

    async def relay(self, exchange: Exchange, body: bytes) -> web.StreamResponse:
        """Passes the reply on as bytes, without decoding it."""
        dialect, edges = exchange.dialect, Edges()
        with await self._send(exchange, body) as answer:
            if not answer.streams(exchange.streamed):
                whole = await read_whole(answer)
                edges.add(whole)
                self._journal.used(exchange, edges.usage())
                self._note_recovery(exchange, answer, lambda: parse(whole))
                return whole_reply(answer, whole, exchange.headers())
            endings = dialect.stream_endings if answer.is_stream else ()
            try:
                return await relay(exchange.request, answer, exchange.headers(), edges, endings)
            finally:
                # A client may hang up as soon as it has the last event, which cancels this task.
                self._journal.used(exchange, edges.usage())
                self._note_recovery(exchange, answer, lambda: _finished(dialect, edges.tail()))

    async def ask(
        self, exchange: Exchange, outlet: Outlet, body: bytes, hold: HoldBack
    ) -> Proposal:
        with await self._send(exchange, body) as answer:
            proposal = await receive(exchange, answer, outlet, hold)
        self._journal.used(exchange, as_object(proposal.reply.get("usage")))
        if proposal.complete and hold is not HoldBack.EVERYTHING:
            self._note_recovery(exchange, answer, lambda: proposal.reply)
        return proposal

    async def _send(self, exchange: Exchange, body: bytes) -> Answer:
        answer = await exchange.caller.upstream.send(exchange.request, body)
        if answer.ok and not exchange.position.opened.accepted:
            try:
                await self._judge.accept(exchange)
            except BaseException:
                answer.response.close()
                raise
        return answer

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
