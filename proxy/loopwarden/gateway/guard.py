"""Vetoes calls before the client sees them, and tells the model why."""

from contextlib import suppress

from loopwarden.dialects.bodies import as_object, as_text
from loopwarden.dialects.editing import pack_items
from loopwarden.dialects.errors import Unchecked
from loopwarden.dialects.splicing import add_usage
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.journal import Journal
from loopwarden.gateway.proposals import Proposal
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import StoreError
from loopwarden.supervision.verdict import Finding
from loopwarden.supervision.vetoes import vet
from loopwarden.supervision.wording import render
from loopwarden.trajectory.edits import Veto
from loopwarden.trajectory.messages import signed
from loopwarden.watchers.base import Action

NOT_RUN = signed("This call was not run, because another in the same reply was refused.")

Objection = tuple[int, list[Finding | None]]
"""The index of one of a reply's choices, and a finding or None for each of its calls."""


class Guard:
    def __init__(self, ledger: Ledger, journal: Journal) -> None:
        self._ledger = ledger
        self._journal = journal

    def objection(self, exchange: Exchange, proposal: Proposal) -> Objection | None:
        """Raises `Unchecked` for a reply that tool rules bind and that cannot be read."""
        if not proposal.readable and exchange.caller.is_bound_by_tool_rules:
            raise Unchecked("The upstream's reply cannot be read, so its calls cannot be checked.")
        for choice, reply in enumerate(exchange.dialect.replies(proposal.reply)):
            findings = vet(reply.calls, exchange.supervisor, exchange.reading)
            if any(findings):
                return choice, findings
        return None

    def vetoes(self, exchange: Exchange) -> int:
        """How many replies to this request have been vetoed, on any try of it."""
        anchor = exchange.anchor
        return sum(isinstance(edit, Veto) and edit.anchor == anchor for edit, _ in exchange.edits)

    async def veto(self, exchange: Exchange, proposal: Proposal, objection: Objection) -> Finding:
        """In shadow mode it is only recorded."""
        choice, findings = objection
        finding, number = next(filter(None, findings)), self.vetoes(exchange)
        self._journal.intervened(exchange, finding, exchange.position.at, number)
        exchange.finding = finding
        if not exchange.enforced:
            return finding
        exchange.action = Action.VETO
        dialect, template = exchange.dialect, exchange.caller.policy.wording.veto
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
        )
        exchange.spent = add_usage(exchange.spent, as_object(proposal.reply.get("usage")))
        await self._keep(exchange, f"veto:{edit.anchor.link:x}:{number}", edit)
        return finding

    async def _keep(self, exchange: Exchange, slot: str, edit: Veto) -> None:
        """A veto stands even with the store down. It is then put back from memory alone."""
        opened, place = exchange.position.opened, exchange.history.places[-1]
        self._ledger.note(opened, slot, edit)
        with suppress(StoreError):
            await self._ledger.save(opened)
        assert place is not None
        exchange.edits.append((edit, place))
