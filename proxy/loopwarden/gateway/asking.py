"""Asks the model, and accounts for what that costs."""

from aiohttp import web

from loopwarden.dialects.bodies import as_object
from loopwarden.dialects.metering import Edges, length_of, said_length
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.recording.journal import Journal
from loopwarden.gateway.recording.spend import Accountant
from loopwarden.gateway.repairs import Repairs
from loopwarden.gateway.reply.buffered import HoldBack, Proposal, receive
from loopwarden.gateway.reply.relay import read_whole, relay, whole_reply
from loopwarden.gateway.reply.writer import Outlet
from loopwarden.gateway.runs.locate import Placer
from loopwarden.gateway.runs.summaries import Summaries
from loopwarden.gateway.upstream.client import Answer
from loopwarden.gateway.upstream.retries import send_patiently


class Asker:
    def __init__(
        self,
        placer: Placer,
        journal: Journal,
        accountant: Accountant,
        repairs: Repairs,
        summaries: Summaries,
    ) -> None:
        self._summaries = summaries
        self._placer = placer
        self._journal = journal
        self._accountant = accountant
        self._repairs = repairs

    async def relay(self, exchange: Exchange) -> web.StreamResponse:
        """Passes the reply on as bytes, without decoding it."""
        dialect = exchange.dialect
        edges = Edges(dialect.call_marker)
        with await self._send(exchange, exchange.prepared) as answer:
            streams = answer.streams(exchange.streamed)
            tap = self._summaries.tap(exchange) if answer.ok else None
            try:
                if streams:
                    exchange.release_body()
                    endings = dialect.stream_endings if answer.is_stream else ()
                    response = await relay(
                        exchange.request,
                        answer,
                        exchange.headers(),
                        edges,
                        endings,
                        tap.add if tap else None,
                    )
                    if tap:
                        await tap.finish()
                    return response
                whole = await read_whole(answer)
                edges.add(whole)
                if tap:
                    await tap.read(whole)
                return whole_reply(answer, whole, exchange.headers())
            finally:
                # A client may hang up as soon as it has the last event, which cancels this task.
                if answer.ok:
                    is_whole = edges.ends_with(dialect.stream_endings) if streams else edges.size
                    self._accountant.used(
                        exchange,
                        answer,
                        edges.usage(),
                        lambda: said_length(edges, streams),
                        is_whole=bool(is_whole),
                    )
                    if is_whole and not edges.called:
                        self._journal.answered(exchange)

    async def ask(
        self, exchange: Exchange, outlet: Outlet, body: bytes, hold_back: HoldBack
    ) -> Proposal:
        with await self._send(exchange, body, outlet.has_begun) as answer:
            proposal = Proposal.of(answer)
            try:
                await receive(exchange, proposal, answer, outlet, hold_back)
            finally:
                if answer.ok:
                    reply = proposal.reply or exchange.dialect.assemble(proposal.events)
                    self._accountant.used(
                        exchange,
                        answer,
                        as_object(reply.get("usage")),
                        lambda: length_of(exchange.dialect, reply),
                        is_whole=proposal.complete,
                    )
        return proposal

    async def note_ending(self, exchange: Exchange, proposal: Proposal) -> None:
        """For a reply that is about to reach the client."""
        await self._summaries.consider(exchange, proposal.reply)
        replies = exchange.dialect.replies(proposal.reply)
        if proposal.complete and replies and not any(said.calls for said in replies):
            self._journal.answered(exchange)

    async def _send(self, exchange: Exchange, body: bytes, has_begun: bool = False) -> Answer:
        if exchange.policy.repairing.retries and not has_begun:
            answer = await send_patiently(exchange, body, self._repairs)
        else:
            answer = await exchange.caller.upstream.send(exchange.request, body)
        if answer.ok:
            try:
                await self._placer.accept(exchange)
            except BaseException:
                answer.response.close()
                raise
        return answer
