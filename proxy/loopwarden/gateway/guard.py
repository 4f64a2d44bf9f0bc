"""Vetoes calls before the client sees them, and tells the model why."""

from dataclasses import replace

from loopwarden.dialects.bodies import as_text
from loopwarden.dialects.editing import pack_items
from loopwarden.dialects.errors import Unchecked
from loopwarden.dialects.sizes import MOST_CALLS
from loopwarden.dialects.splicing import add_usage
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.hooks import Hooks, Objection
from loopwarden.gateway.judge import Judge
from loopwarden.gateway.pauses import Pauses
from loopwarden.gateway.recording.journal import Journal
from loopwarden.gateway.reply.buffered import Proposal
from loopwarden.gateway.reply.writer import Outlet
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision.vetoes import Insisted, vet
from loopwarden.supervision.wording import render
from loopwarden.trajectory.edits import Veto
from loopwarden.trajectory.messages import signed
from loopwarden.watchers.base import Action

NOT_RUN = signed("This call was not run, because another in the same reply was refused.")


class Guard:
    def __init__(
        self, ledger: Ledger, journal: Journal, judge: Judge, pauses: Pauses, hooks: Hooks
    ) -> None:
        self._ledger = ledger
        self._journal = journal
        self._judge = judge
        self._pauses = pauses
        self._hooks = hooks

    async def passes(self, exchange: Exchange, outlet: Outlet, proposal: Proposal) -> bool:
        """If not, the exchange is ready to ask the model again, or has been halted.

        Raises `Unchecked` for a reply that tool rules bind and that cannot be read.
        """
        if not proposal.readable and exchange.is_bound_by_tool_rules:
            raise Unchecked("The upstream's reply cannot be read, so its calls cannot be checked.")
        objection, original = self._objection(exchange, proposal), proposal
        if objection is None and exchange.policy.hooking and not proposal.hooked:
            original = replace(proposal)  # After a veto, the model sees what it really said.
            objection = self._hooks.consult(exchange, proposal)
            if proposal.reply is not original.reply:
                objection = self._objection(exchange, proposal)
        if objection is None:
            refusal = await self._pauses.before_calling(exchange, outlet, proposal)
            if refusal is None:
                return True
            replies = exchange.dialect.replies(proposal.reply)
            choice = next(index for index, said in enumerate(replies) if said.calls)
            objection = choice, [refusal] * len(replies[choice].calls)
        finding = next(filter(None, objection[1]))
        self._journal.intervened(exchange, finding, exchange.vetoes)
        await self._veto(exchange, original, objection)
        if exchange.action is not Action.HALT:
            exchange.finding, exchange.action = finding, Action.VETO
            if exchange.vetoes > exchange.policy.veto_retries:
                insisted = Insisted(finding.evidence, exchange.vetoes)
                await self._judge.stop(exchange, finding.watcher, insisted)
        return False

    def _objection(self, exchange: Exchange, proposal: Proposal) -> Objection | None:
        """A veto in shadow is recorded, and is no objection."""
        for choice, reply in enumerate(exchange.dialect.replies(proposal.reply)):
            if len(reply.calls) > MOST_CALLS and exchange.is_bound_by_tool_rules:
                raise Unchecked(f"The upstream's reply has more than {MOST_CALLS:,} calls.")
            findings = vet(reply.calls[:MOST_CALLS], exchange.supervisor, exchange.reading)
            findings += [None] * (len(reply.calls) - len(findings))
            binding = [one if one and not exchange.shadows(one) else None for one in findings]
            if any(binding):
                return choice, binding
            if shadowed := next(filter(None, findings), None):
                exchange.finding = replace(shadowed, shadow=True)
                self._journal.intervened(exchange, exchange.finding)
        return None

    async def _veto(self, exchange: Exchange, proposal: Proposal, objection: Objection) -> None:
        choice, findings = objection
        dialect, template = exchange.dialect, exchange.policy.wording.veto
        said = dialect.said(proposal.reply)[choice]
        calls = dialect.replies(proposal.reply)[choice].calls
        texts = [render(template, one.evidence, quote=True) if one else NOT_RUN for one in findings]
        results = dialect.results(list(zip(calls, texts, strict=True)), said)
        sent = exchange.outgoing_body()
        if dialect.parent(sent):
            parent = dialect.kept_as(sent, as_text(proposal.reply.get("id")))
            exchange.follow_up = dialect.chained(sent, parent, results) if parent else None
        shown = dialect.said(dialect.assemble(proposal.events[: proposal.shown]))
        redacted = exchange.caller.redacted
        edit = Veto(
            exchange.anchor,
            exchange=redacted(pack_items(said + results)),
            shown=redacted(pack_items(shown[choice] if choice < len(shown) else [])),
            dialect=dialect.name,
        )
        exchange.spent = add_usage(exchange.spent, proposal.usage)
        await self._keep(
            exchange, f"veto:{edit.anchor.link:x}:{exchange.vetoes:02}:{dialect.name}", edit
        )

    async def _keep(self, exchange: Exchange, slot: str, edit: Veto) -> None:
        """A veto stands even with the store down. It is then put back from memory alone."""
        opened, place = exchange.position.opened, exchange.history.places[-1]
        self._ledger.note(opened, slot, edit)
        await self._ledger.try_to_save(opened)
        assert place is not None
        exchange.edits.append((edit, place))
