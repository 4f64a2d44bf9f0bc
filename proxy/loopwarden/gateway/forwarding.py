"""Carries out a verdict: asks the model until it has a reply that may pass, or halts."""

from aiohttp import web

from loopwarden.dialects.bodies import as_object, as_text
from loopwarden.dialects.errors import ProxyError, Unchecked, UpstreamRefused, UpstreamUnreachable
from loopwarden.gateway.asking import Asker
from loopwarden.gateway.chaining import Chaining
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.guard import Guard
from loopwarden.gateway.halts import Halter
from loopwarden.gateway.judge import Judge
from loopwarden.gateway.outlet import Outlet, error_reply
from loopwarden.gateway.proposals import HoldBack, Proposal, deliver
from loopwarden.gateway.relay import break_off
from loopwarden.supervision.vetoes import Insisted
from loopwarden.trajectory.text import excerpt
from loopwarden.watchers.base import Action

LONGEST_UPSTREAM_ERROR = 1_000


class Forwarder:
    def __init__(
        self, judge: Judge, asker: Asker, guard: Guard, halter: Halter, chaining: Chaining
    ) -> None:
        self._judge = judge
        self._asker = asker
        self._guard = guard
        self._halter = halter
        self._chaining = chaining

    async def answer(self, exchange: Exchange, body: bytes) -> web.StreamResponse:
        if _needs_nothing(exchange):
            try:
                return await self._asker.relay(exchange, body)
            except UpstreamUnreachable as error:
                return error_reply(exchange.dialect, error, exchange.headers())
        outlet = Outlet(exchange)
        try:
            return await self._answer_with_care(exchange, outlet, body)
        except (ProxyError, ConnectionError) as error:
            return await _failed(exchange, outlet, error)

    async def _answer_with_care(
        self, exchange: Exchange, outlet: Outlet, body: bytes
    ) -> web.StreamResponse:
        policy = exchange.caller.policy
        if exchange.caller.is_bound_by_tool_rules and exchange.dialect.answers_elsewhere(
            exchange.body
        ):
            raise Unchecked("The calls of a background response cannot be checked.")
        hold = HoldBack.CALLS if exchange.enforced and policy.can_veto else HoldBack.ENDING
        while exchange.action is not Action.HALT:
            proposal = await self._asker.ask(exchange, outlet, body, hold)
            if not 200 <= proposal.status < 300:
                return await _pass_error(exchange, outlet, proposal)
            objection = self._guard.objection(exchange, proposal) if policy.can_veto else None
            vetoed = objection and await self._guard.veto(exchange, proposal, objection)
            if not (vetoed and exchange.enforced):
                await self._chaining.link_reply(exchange, proposal.reply, outlet.splicer.shown_id)
                return await deliver(exchange, proposal, outlet)
            await self._chaining.link_veto(exchange)
            if (times := self._guard.vetoes(exchange)) > policy.veto_retries:
                await self._judge.stop(exchange, vetoed.watcher, Insisted(vetoed.evidence, times))
            body = exchange.outgoing()
        assert exchange.finding is not None
        return await self._halter.halt(exchange, outlet, exchange.finding)


def _needs_nothing(exchange: Exchange) -> bool:
    """Whether the reply can be relayed unread."""
    is_kept = exchange.dialect.kept_as(exchange.body, "any")
    return not (is_kept or exchange.action is Action.HALT or exchange.caller.policy.can_veto)


async def _pass_error(exchange: Exchange, outlet: Outlet, proposal: Proposal) -> web.StreamResponse:
    if outlet.stream is None:
        exchange.spent = {}
        return await deliver(exchange, proposal, outlet)
    message = as_text(as_object(proposal.reply.get("error")).get("message"))
    quoted = excerpt(message, LONGEST_UPSTREAM_ERROR, exchange.caller.key)
    raise UpstreamRefused(f"The upstream answered with status {proposal.status}. {quoted}")


async def _failed(exchange: Exchange, outlet: Outlet, error: Exception) -> web.StreamResponse:
    if isinstance(error, ProxyError) and not (outlet.stream and error.retryable):
        return await outlet.fail(error)
    break_off(exchange.request)
    return outlet.stream or web.Response()
