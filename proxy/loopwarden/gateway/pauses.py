"""What a hold means for its request: before the model is asked, and before a call may run."""

from collections.abc import Sequence
from hashlib import sha256

from msgspec.structs import replace

from loopwarden.dialects.bodies import dump, parse
from loopwarden.dialects.errors import ProxyError
from loopwarden.gateway.asking import Asker
from loopwarden.gateway.editor import Editor
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.holds import Holder
from loopwarden.gateway.judge import Judge
from loopwarden.gateway.recording.journal import Journal
from loopwarden.gateway.reply.buffered import HoldBack, Proposal, restored
from loopwarden.gateway.reply.writer import Outlet
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision import holding, steering
from loopwarden.supervision.records import Decision, Hold, HoldKind, Outcome, Preview
from loopwarden.supervision.runs import previous_length
from loopwarden.supervision.tool_rules import TOOLS, Denied
from loopwarden.supervision.verdict import Finding
from loopwarden.trajectory.edits import anchor_of
from loopwarden.trajectory.messages import Call, Output, Prompt, Reply
from loopwarden.trajectory.transcript import ShownCall, shortened
from loopwarden.watchers.base import Action
from loopwarden.watchers.evidence import Stated

LONGEST_SHOWN = 100_000
"""Of a result or of a call's arguments, on a card."""


class Pauses:
    def __init__(
        self,
        ledger: Ledger,
        journal: Journal,
        holder: Holder,
        judge: Judge,
        editor: Editor,
        asker: Asker,
    ) -> None:
        self._ledger = ledger
        self._journal = journal
        self._holder = holder
        self._judge = judge
        self._editor = editor
        self._asker = asker

    async def before_asking(self, exchange: Exchange, outlet: Outlet) -> Proposal | None:
        """Waits if the verdict is to ask. Returns a previewed reply that was let through."""
        records = exchange.position.opened.records
        holds = steering.holds_at(records, exchange.at)
        hold = next((one for one in holds if one.kind is not HoldKind.TOOL), None)
        finding = exchange.finding if exchange.action is Action.ASK else None
        if finding and hold is None:
            hold = self._with_results(exchange, self._holder.draft(exchange, finding))
        if hold is None or exchange.action is Action.HALT:
            return None
        if not finding and steering.is_resumed_at(records, exchange.at):
            return None
        if finding is None or finding.watcher != hold.watcher:
            finding = Finding(hold.watcher, Action.ASK, Stated(hold.observation))
        exchange.finding, exchange.action, held = finding, Action.ASK, hold
        decision = await self._holder.wait(
            exchange, outlet, hold, finding, lambda: self._preview(exchange, outlet, held)
        )
        self._editor.put_back(exchange)
        if decision.outcome is Outcome.STOP:
            await self._stop(exchange, hold, decision)
        elif decision.outcome is Outcome.NUDGE:
            await self._editor.nudge(exchange, decision.message or hold.nudge, hold.id)
        elif isinstance(seen := records.get(steering.preview_slot(records, hold)), Preview):
            return None if exchange.vetoes else restored(exchange, seen.raw)
        return None

    def awaiting_approval(self, exchange: Exchange) -> Proposal | None:
        """The reply that an earlier try of this request has already put to a person."""
        opened = exchange.position.opened
        prefix = holding.hold_id(opened.run.id, exchange.at, HoldKind.TOOL, _try(exchange))
        holds = steering.holds_at(opened.records, exchange.at)
        proposals = (restored(exchange, one.proposal) for one in holds if one.id.startswith(prefix))
        return next(filter(None, proposals), None)

    async def before_calling(
        self, exchange: Exchange, outlet: Outlet, proposal: Proposal
    ) -> Finding | None:
        """Waits for approval of the calls that need it. Returns the veto, if they are refused."""
        calls = [call for said in exchange.dialect.replies(proposal.reply) for call in said.calls]
        asked = [call for call in calls if exchange.policy.tools.asks_about(call)]
        if not asked:
            return None
        tool = exchange.reading.read(asked[0]).tool
        finding = Finding(
            TOOLS, Action.ASK, holding.NeedsApproval(tool), shadow=not exchange.enforced
        )
        if finding.shadow:
            self._journal.intervened(exchange, finding)
            return None
        # An approval is for these very calls, and for no others that another try may be given.
        spelt = dump({"calls": [(call.id, call.tool, call.arguments) for call in calls]})
        occasion = _try(exchange) + sha256(exchange.caller.redacted(spelt)).hexdigest()[:16]
        hold = replace(
            self._holder.draft(exchange, finding, occasion),
            shown=_shown(calls, exchange.caller.key),
            proposal=exchange.caller.redacted(proposal.raw),
        )
        exchange.finding, exchange.action = finding, Action.ASK
        decision = await self._holder.wait(exchange, outlet, hold, finding)
        if decision.outcome is Outcome.CONTINUE:
            return None
        why = "A person has refused it." if decision.by else "Nobody approved it in time."
        if decision.outcome is Outcome.STOP:
            await self._stop(exchange, hold, decision)
        return Finding(TOOLS, Action.VETO, Denied(tool, f"{why} {decision.message}".strip()))

    async def _stop(self, exchange: Exchange, hold: Hold, decision: Decision) -> None:
        await self._judge.stop(exchange, hold.watcher, Stated(steering.why_stopped(hold, decision)))

    async def _preview(self, exchange: Exchange, outlet: Outlet, hold: Hold) -> None:
        """Asks the model, if a person wants to see its next action, and lets nothing run."""
        opened, dialect, key = exchange.position.opened, exchange.dialect, exchange.caller.key
        slot = steering.preview_slot(opened.records, hold)
        if slot in opened.records or f"asked:{slot}" not in opened.records:
            return
        self._editor.put_back(exchange)
        preview = Preview(error="A preview would be added to the provider's conversation.")
        try:
            if not exchange.adds_to_conversation:
                proposal = await self._asker.ask(
                    exchange, outlet, exchange.outgoing(), HoldBack.EVERYTHING
                )
                preview = Preview(error="The upstream's reply cannot be read.")
                said = next(iter(dialect.replies(proposal.reply)), None)
                if not proposal.ok:
                    preview = Preview(error=f"The upstream answered with status {proposal.status}.")
                elif said and proposal.readable and proposal.complete:
                    text = shortened(said.text, LONGEST_SHOWN, key)
                    preview = Preview(
                        exchange.caller.redacted(proposal.raw), text, _shown(said.calls, key)
                    )
        except ProxyError as error:
            preview = Preview(error=str(error))
        self._ledger.note(opened, slot, preview)  # Even with the store down, it is paid for once.
        await self._ledger.try_to_save(opened)

    def _with_results(self, exchange: Exchange, hold: Hold) -> Hold:
        """Adds the results that a person may edit, in the order in which an edit counts them."""
        entries = exchange.history.entries
        latest = reversed(range(previous_length(entries), len(entries)))
        index = next((index for index in latest if entries[index].attempts), -1)
        entry, place = entries[index], exchange.history.places[index]
        if not (place and self._ledger.transcripts.limit and entry.attempts):
            return hold
        items = exchange.dialect.items(parse(exchange.raw))
        messages = list(exchange.dialect.read(items, max(place.first, 0), place.last + 1))
        calls = {call.id: call for one in messages if isinstance(one, Reply) for call in one.calls}
        outputs = [one for one in messages if isinstance(one, Prompt if entry.author else Output)]
        key, shown = exchange.caller.key, []
        for output, attempt in zip(outputs, entry.attempts, strict=False):
            call = calls.get(output.call_id) if isinstance(output, Output) else None
            (card,) = _shown([call or Call("", attempt.tool, "")], key)
            shown.append(replace(card, result=shortened(output.text, LONGEST_SHOWN, key)))
        return replace(hold, shown=tuple(shown), anchor=anchor_of(entry, exchange.position.trimmed))


def _try(exchange: Exchange) -> str:
    """Tells apart the replies to one request: after each veto, and after each resumption."""
    return f"{exchange.vetoes}-{len(steering.resumptions(exchange.position.opened.records))}-"


def _shown(calls: Sequence[Call], key: str) -> tuple[ShownCall, ...]:
    return tuple(
        ShownCall(shortened(call.tool, 200, key), shortened(call.arguments, LONGEST_SHOWN, key))
        for call in calls
    )
