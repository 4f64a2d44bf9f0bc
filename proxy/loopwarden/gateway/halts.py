"""Ends a run, in the form that its client understands."""

from contextlib import suppress

from aiohttp import web

from loopwarden.dialects.bodies import as_text, dump
from loopwarden.dialects.errors import Halted, UpstreamUnreachable
from loopwarden.dialects.splicing import add_usage
from loopwarden.gateway.asking import Asker
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.guard import NOT_RUN
from loopwarden.gateway.reply.buffered import HoldBack
from loopwarden.gateway.reply.writer import Outlet, saying
from loopwarden.gateway.runs.provider_history import Chaining
from loopwarden.gateway.runs.summaries import Summaries
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision import halting
from loopwarden.supervision.halting import Form
from loopwarden.supervision.records import WrapUp
from loopwarden.supervision.verdict import Finding
from loopwarden.supervision.wording import render
from loopwarden.trajectory.history import Place
from loopwarden.trajectory.text import storable
from loopwarden.watchers.evidence import Stated


class Halter:
    def __init__(
        self, ledger: Ledger, asker: Asker, chaining: Chaining, summaries: Summaries
    ) -> None:
        self._summaries = summaries
        self._ledger = ledger
        self._asker = asker
        self._chaining = chaining

    async def halt(
        self, exchange: Exchange, outlet: Outlet, finding: Finding
    ) -> web.StreamResponse:
        policy, dialect = exchange.policy, exchange.dialect
        expects = dialect.expects(exchange.body)
        since = exchange.at - finding.since
        again = halting.was_prompted_again(exchange.history.entries[-since:] if since > 0 else ())
        # A halt after vetoes may follow the model's own text, and so not read as ours.
        again |= since > 0 and isinstance(finding.evidence, Stated)
        form = halting.form_for(expects, policy.halt.form, again)
        text = render(policy.wording.halt, finding.evidence, quote=form is not Form.CODE)
        if form is Form.ERROR:
            await self._chaining.link_refusal(exchange)
            return await outlet.fail(Halted(text))
        has_work = not since and exchange.at > exchange.supervisor.turn_began
        if form is Form.TEXT and has_work and policy.wraps_up(finding.watcher):
            text = "\n\n".join(filter(None, (text, await self._wrap_up(exchange, outlet, finding))))
        said = saying(halting.as_code(text) if form is Form.CODE else text)
        if form is Form.FINISH_TOOL and (tool := halting.finish_tool(expects)):
            said = saying(text, tool[0], {tool[1]: text})
        reply = dialect.synthesise(exchange.body, said)
        await self._chaining.link_halt(exchange, reply, outlet.splicer.shown_id)
        # A client that had asked for a summary will take the halt for one.
        await self._summaries.consider(exchange, reply)
        return await outlet.say(reply)

    async def _wrap_up(self, exchange: Exchange, outlet: Outlet, finding: Finding) -> str:
        """The model's last words, or nothing if it has none to give. A resend gets the same."""
        opened, slot = exchange.position.opened, f"wrap_up:{exchange.position.at}"
        if slot not in opened.records:
            text = ""
            with suppress(UpstreamUnreachable):
                text = await self._ask_for_summary(exchange, outlet, finding)
            summary = WrapUp(storable(text, exchange.caller.key))
            if self._ledger.transcripts.limit:
                self._ledger.note(opened, slot, summary)
            else:  # It retells the transcript, so it is kept in memory alone.
                opened.records.setdefault(slot, summary)
        kept = opened.records[slot]
        return kept.text if isinstance(kept, WrapUp) else ""

    async def _ask_for_summary(self, exchange: Exchange, outlet: Outlet, finding: Finding) -> str:
        dialect, body = exchange.dialect, exchange.outgoing_body()
        items = list(dialect.items(body))
        if not items:
            return ""
        request = render(exchange.policy.wording.wrap_up, finding.evidence, quote=False)
        dialect.nudge(items, Place(0, len(items) - 1), request, exchange.placement)
        body = dialect.without_calls({**body, dialect.history_field: items})
        proposal = await self._asker.ask(exchange, outlet, dump(body), HoldBack.EVERYTHING)
        if not proposal.ok:
            return ""
        exchange.spent = add_usage(exchange.spent, proposal.usage)
        reply = next(iter(dialect.replies(proposal.reply)), None)
        if reply is None:
            return ""
        parent = dialect.kept_as(body, as_text(proposal.reply.get("id")))
        if parent and parent == dialect.parent(body):  # A conversation has taken the input in.
            unanswered = [(call, NOT_RUN) for call in reply.calls]
            results = dialect.results(unanswered, dialect.said(proposal.reply)[0])
            exchange.follow_up = dialect.chained(body, parent, results)
        return reply.text.strip()
