"""Carries out a verdict: holds, asks the model until it has a reply that may pass, or halts."""

from aiohttp import web

from loopwarden.dialects.bodies import Unreadable, as_object, as_text
from loopwarden.dialects.errors import ProxyError, Unchecked, UpstreamRefused, UpstreamUnreachable
from loopwarden.gateway.asking import Asker
from loopwarden.gateway.cut_offs import CutOffs
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.guard import Guard
from loopwarden.gateway.halts import Halter
from loopwarden.gateway.pauses import Pauses
from loopwarden.gateway.reply.buffered import HoldBack, Proposal, deliver
from loopwarden.gateway.reply.relay import break_off
from loopwarden.gateway.reply.writer import Outlet, error_reply
from loopwarden.gateway.runs.provider_history import Chaining
from loopwarden.supervision.steering import holds_at
from loopwarden.trajectory.text import excerpt
from loopwarden.watchers.base import Action

LONGEST_UPSTREAM_ERROR = 1_000


class Forwarder:
    def __init__(
        self,
        asker: Asker,
        pauses: Pauses,
        guard: Guard,
        halter: Halter,
        chaining: Chaining,
        cut_offs: CutOffs,
    ) -> None:
        self._asker = asker
        self._pauses = pauses
        self._guard = guard
        self._halter = halter
        self._chaining = chaining
        self._cut_offs = cut_offs

    async def answer(self, exchange: Exchange) -> web.StreamResponse:
        if _needs_nothing(exchange):
            try:
                return await self._asker.relay(exchange)
            except UpstreamUnreachable as error:
                return error_reply(exchange.dialect, error, exchange.headers())
        outlet = Outlet(exchange)
        try:
            response = await self._answer_with_care(exchange, outlet)
        except (ProxyError, ConnectionError) as error:
            response = await _failed(exchange, outlet, error)
        except (Unreadable, RecursionError):
            response = await outlet.fail(Unchecked("The request or its reply nests too deeply."))
        return await outlet.finish(response)

    async def _answer_with_care(self, exchange: Exchange, outlet: Outlet) -> web.StreamResponse:
        if exchange.is_bound_by_tool_rules and exchange.dialect.answers_elsewhere(exchange.body):
            raise Unchecked("The calls of a background response cannot be checked.")
        ready = await self._pauses.before_asking(exchange, outlet)
        body = exchange.outgoing() if exchange.action is Action.ASK else exchange.prepared
        can_veto, reads_calls = exchange.policy.can_veto, exchange.policy.reads_calls
        hold_back = HoldBack.CALLS if exchange.enforced and reads_calls else HoldBack.ENDING
        while exchange.action is not Action.HALT:
            if not ready and (ready := self._pauses.awaiting_approval(exchange)):
                ready.hooked = True
            proposal = ready or await self._cut_offs.ask(exchange, outlet, body, hold_back)
            ready = None
            if not proposal.ok:
                return await _pass_error(exchange, outlet, proposal)
            if not can_veto or await self._guard.passes(exchange, outlet, proposal):
                await self._asker.note_ending(exchange, proposal)
                await self._chaining.link_reply(exchange, proposal.reply, outlet.splicer.shown_id)
                return await deliver(exchange, proposal, outlet)
            await self._chaining.link_veto(exchange)
            body = exchange.outgoing()
        assert exchange.finding is not None
        return await self._halter.halt(exchange, outlet, exchange.finding)


def _needs_nothing(exchange: Exchange) -> bool:
    """Whether the reply can be relayed unread."""
    records = exchange.position.opened.records
    return not (
        exchange.action in (Action.ASK, Action.HALT)
        or exchange.policy.reads_calls
        or exchange.dialect.kept_as(exchange.body, "any")
        or (records and holds_at(records, exchange.at))
    )


async def _pass_error(exchange: Exchange, outlet: Outlet, proposal: Proposal) -> web.StreamResponse:
    if outlet.stream is None:
        exchange.spent = {}
        return await deliver(exchange, proposal, outlet)
    message = as_text(as_object(proposal.reply.get("error")).get("message"))
    quoted = excerpt(message, LONGEST_UPSTREAM_ERROR, exchange.caller.key)
    raise UpstreamRefused(f"The upstream answered with status {proposal.status}. {quoted}")


async def _failed(exchange: Exchange, outlet: Outlet, error: Exception) -> web.StreamResponse:
    is_broken_stream = outlet.stream is not None and isinstance(error, UpstreamUnreachable)
    if isinstance(error, ProxyError) and not is_broken_stream:
        return await outlet.fail(error)
    break_off(exchange.request)
    return web.Response() if outlet.stream is None else outlet.stream
