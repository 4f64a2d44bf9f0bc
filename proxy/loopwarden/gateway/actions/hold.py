"""Parks a request until a person decides, or its time is up."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial

from msgspec.structs import replace

from loopwarden.dialects.bodies import parse
from loopwarden.dialects.errors import Overloaded
from loopwarden.gateway.actions.forward import Model
from loopwarden.gateway.actions.preview import fetch_preview
from loopwarden.gateway.actions.waiting import Waiting, sleep_on
from loopwarden.gateway.recording.journal import Journal
from loopwarden.gateway.reply.buffered import Proposal, restored
from loopwarden.gateway.reply.writer import Writer
from loopwarden.gateway.request import Request
from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import StoreError
from loopwarden.supervision import calls, holds, slots, steering
from loopwarden.supervision.holds import Decided
from loopwarden.supervision.records import Decision, Hold, Order, Outcome
from loopwarden.supervision.runs import State, previous_length
from loopwarden.supervision.situation import Situation
from loopwarden.supervision.verdict import Finding, Verdict
from loopwarden.telemetry.metrics import Metrics
from loopwarden.trajectory.edits import anchor_of
from loopwarden.trajectory.messages import Call, Output, Prompt, Reply
from loopwarden.trajectory.transcript import for_editing, shown_calls

MOST_OPEN_HOLDS = 1_000
"""Past this many waiting requests, a new hold times out at once."""

Errand = Callable[[], Awaitable[None]]


class Holds:
    def __init__(self, ledger: Ledger, journal: Journal, model: Model, metrics: Metrics) -> None:
        self._ledger = ledger
        self._journal = journal
        self._model = model
        self._metrics = metrics
        self._waiting = 0
        self._sleepers = Waiting(ledger)
        self._closing = False

    def close(self) -> None:
        """Tells each held client to resend, at shutdown. The holds stay open in the ledger."""
        self._closing = True
        self._sleepers.wake_all()

    async def before_asking(
        self, request: Request, situation: Situation, verdict: Verdict, writer: Writer
    ) -> Decided:
        """Waits before the model is asked. A person may edit results, or ask for a preview."""
        hold, finding = verdict.hold, verdict.finding
        assert hold and finding
        if slots.hold(hold.id) not in request.opened.records and situation.may_quote:
            hold = _with_results(request, hold)
        preview = partial(fetch_preview, self._model, request, situation.policy, writer, hold)
        decision = await self._wait(request, situation, hold, finding, writer, preview)
        return Decided(hold, finding, decision)

    async def before_calling(
        self,
        request: Request,
        situation: Situation,
        verdict: Verdict,
        proposal: Proposal,
        writer: Writer,
    ) -> Decided:
        """Waits for a reply's calls to be approved. The reply is kept, for a resend."""
        assert verdict.hold and verdict.finding
        hold = replace(verdict.hold, proposal=proposal.stored(request.dialect, request.caller.key))
        decision = await self._wait(request, situation, hold, verdict.finding, writer)
        return Decided(hold, verdict.finding, decision)

    async def _wait(
        self,
        request: Request,
        situation: Situation,
        hold: Hold,
        finding: Finding,
        writer: Writer,
        meanwhile: Errand | None = None,
    ) -> Decision:
        """A hold that nobody could see, for want of a store or a known key, times out at once."""
        opened = request.opened
        if obstacle := self._obstacle(opened):
            decision = steering.decision_on(opened.records, hold)
            return decision or hold.timed_out(time.time(), obstacle)
        try:
            hold = await self._ledger.record(opened, slots.hold(hold.id), hold)
        except StoreError:
            return hold.timed_out(time.time(), "the ledger's store is failing")
        now = replace(situation, now=time.time())
        self._journal.write(request, holds.on_opening(now, hold, finding), hold.id)
        if decision := _final_decision(opened, hold):
            return decision
        self._journal.set_state(request, State.HELD)
        self._waiting += 1
        try:
            with self._metrics.open_holds[request.caller.name].track_inprogress():
                decision = await self._watch(request, hold, writer, meanwhile)
        finally:
            self._waiting -= 1
        self._journal.set_state(request, State.RUNNING)
        return decision

    def _obstacle(self, opened: OpenRun) -> str:
        """Why nobody can be asked about this run, if anything is in the way."""
        if not opened.accepted:
            return "this key is not listed and no upstream has accepted it yet"
        if self._waiting >= MOST_OPEN_HOLDS:
            return f"{MOST_OPEN_HOLDS:,} requests are waiting already"
        return ""

    async def _watch(
        self, request: Request, hold: Hold, writer: Writer, meanwhile: Errand | None
    ) -> Decision:
        opened = request.opened
        with self._sleepers.for_records(opened) as changed, ExitStack() as over:
            errands = meanwhile and asyncio.create_task(self._at_each_change(opened, meanwhile))
            if errands:
                errands.add_done_callback(lambda _: changed.set())
                over.callback(errands.cancel)
            while (decision := _final_decision(opened, hold)) is None:
                changed.clear()
                if self._closing:
                    raise Overloaded("The proxy is restarting. Send the request again to rejoin.")
                if time.time() >= hold.deadline:
                    return await self._ledger.time_out(opened, hold)
                if errands and errands.done():
                    errands.result()
                await (writer.keep_alive() if request.streamed else writer.pad())
                await sleep_on(changed, min(hold.deadline - time.time(), writer.silence_left_s))
        return decision

    async def _at_each_change(self, opened: OpenRun, errand: Errand) -> None:
        with self._sleepers.for_records(opened) as changed:
            while True:
                changed.clear()
                await errand()
                await changed.wait()


def previewed(request: Request, situation: Situation, decided: Decided) -> Proposal | None:
    """The reply that a person has seen in a preview, and let through."""
    records = request.opened.records
    seen = steering.preview_slot(records, decided.hold).read(records)
    is_let_through = decided.decision.outcome is Outcome.CONTINUE and not decided.decision.nudges
    nudged = steering.carried_out(records, Order.NUDGE)
    is_stale = any(command.number > decided.hold.after for command, _ in nudged)
    if seen and is_let_through and not is_stale and not calls.vetoes_so_far(situation):
        return restored(request, seen.raw)
    return None


def awaiting_approval(request: Request, situation: Situation) -> Proposal | None:
    """The reply that an earlier try of this request has already put to a person."""
    for hold in calls.approvals_of_this_try(situation):
        if proposal := restored(request, hold.proposal):
            proposal.hooked = True
            return proposal
    return None


def _final_decision(opened: OpenRun, hold: Hold) -> Decision | None:
    """Until the store has it, another replica's may yet turn out to be the first."""
    is_unsaved = slots.decision(hold.id) in opened.unsaved
    return None if is_unsaved else steering.decision_on(opened.records, hold)


def _with_results(request: Request, hold: Hold) -> Hold:
    """Adds the results that a person may edit, in the order in which an edit counts them."""
    entries, dialect, key = request.history.entries, request.dialect, request.caller.key
    latest = reversed(range(previous_length(entries), len(entries)))
    index = next((index for index in latest if entries[index].attempts), -1)
    entry, place = entries[index], request.history.places[index]
    if not (place and entry.attempts):
        return hold
    items = dialect.items(parse(request.raw))
    messages = list(dialect.read(items, max(place.first, 0), place.last + 1))
    made = {call.id: call for one in messages if isinstance(one, Reply) for call in one.calls}
    outputs = [one for one in messages if isinstance(one, Prompt if entry.author else Output)]
    shown, rests = [], {}
    for number, (output, attempt) in enumerate(zip(outputs, entry.attempts, strict=False)):
        call = made.get(output.call_id) if isinstance(output, Output) else None
        (card,) = shown_calls([call or Call("", attempt.tool, "")], key)
        result, rest = for_editing(output.text, key)
        shown.append(replace(card, result=result))
        if rest:
            rests[number] = rest
    anchor = anchor_of(entry, request.position.trimmed)
    return replace(hold, shown=tuple(shown), rests=rests, anchor=anchor)
