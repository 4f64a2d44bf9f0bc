"""Carries out what plug-ins' hooks say about the calls in a reply."""

from dataclasses import replace

from loopwarden.dialects.bodies import dump, parse, parse_exactly
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.recording.journal import Journal
from loopwarden.gateway.repairs import Repairs
from loopwarden.gateway.reply.buffered import Proposal
from loopwarden.supervision.hooking import Amendment, arguments_in, put_to_hooks
from loopwarden.supervision.records import RepairKind
from loopwarden.supervision.verdict import Finding
from loopwarden.telemetry.logs import Lapses, origin
from loopwarden.telemetry.metrics import Lapse
from loopwarden.trajectory.messages import Call
from loopwarden.watchers.evidence import named

Objection = tuple[int, list[Finding | None]]
"""The index of one of a reply's choices, and a finding or None for each of its calls."""


class Hooks:
    def __init__(self, journal: Journal, repairs: Repairs, lapses: Lapses) -> None:
        self._journal = journal
        self._repairs = repairs
        self._lapses = lapses

    def consult(self, exchange: Exchange, proposal: Proposal) -> Objection | None:
        """Rewrites `proposal`, unless there is an objection. In shadow, it only records."""
        for choice, reply in enumerate(exchange.dialect.replies(proposal.reply)):
            answers = [self._ask(exchange, call) for call in reply.calls]
            blocks = [one if isinstance(one, Finding) else None for one in answers]
            pairs = zip(reply.calls, answers, strict=True)
            changes = {call.id: one for call, one in pairs if isinstance(one, Amendment)}
            if changes and not any(blocks) and not self._rewrite(exchange, proposal, changes):
                blocks = [one.as_veto() if isinstance(one, Amendment) else None for one in answers]
            if block := next(filter(None, blocks), None):
                if exchange.enforced:
                    return choice, blocks
                exchange.finding = replace(block, shadow=True)
                self._journal.intervened(exchange, exchange.finding)
        return None

    def _ask(self, exchange: Exchange, call: Call) -> Finding | Amendment | None:
        return put_to_hooks(
            exchange.policy.hooking,
            call,
            shown_as=exchange.reading.read(call).tool,
            key=exchange.caller.name,
            run=exchange.position.opened.run.id,
            on_crash=self._crashed,
        )

    def _crashed(self, name: str, error: BaseException) -> None:
        self._lapses.report(Lapse.PLUGIN, f"Hook {name} crashed and was skipped: {origin(error)}")

    def _rewrite(
        self, exchange: Exchange, proposal: Proposal, changes: dict[str, Amendment]
    ) -> bool:
        dialect = exchange.dialect
        if not dialect.may_rewrite(parse(exchange.raw), proposal.reply):
            return False
        wanted = {name: change.arguments for name, change in changes.items()}
        whole, events = proposal.whole, proposal.events
        if whole is None:
            shown = proposal.shown if exchange.enforced else 0
            events = events[:shown] + dialect.rewritten_events(events[shown:], wanted)
            reply = dialect.assemble(events)
        else:
            reply = dialect.rewritten(parse_exactly(whole), wanted)
            whole = dump(reply)
        # Reading it back catches every kind of call, and of stream, that cannot take arguments.
        made = {
            c.id: arguments_in(c.arguments) for one in dialect.replies(reply) for c in one.calls
        }
        if any(made.get(name) != arguments for name, arguments in wanted.items()):
            return False
        for number, change in enumerate(changes.values()):
            reason = f"`{change.hook}` rewrote the arguments of {named(change.tool)}."
            occasion = f"{exchange.at}:{exchange.vetoes}:{number}"
            self._repairs.record(exchange, RepairKind.REWRITE, reason, occasion)
        if exchange.enforced:
            proposal.whole, proposal.events, proposal.reply = whole, events, reply
        return True
