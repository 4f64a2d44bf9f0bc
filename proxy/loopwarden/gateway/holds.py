"""Parks a request until a person decides, or its time is up."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from msgspec.structs import replace

from loopwarden.dialects.errors import Overloaded
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.recording.journal import Journal
from loopwarden.gateway.reply.writer import Outlet
from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import StoreError
from loopwarden.supervision import holding, steering
from loopwarden.supervision.records import Decision, Hold, HoldKind
from loopwarden.supervision.runs import State
from loopwarden.supervision.verdict import Finding
from loopwarden.supervision.wording import nudge_for
from loopwarden.telemetry.metrics import Metrics
from loopwarden.watchers.check_in import LongTurn

MOST_OPEN_HOLDS = 1_000
"""Past this many waiting requests, a new hold times out at once."""

LOOK_S = 0.05
ASK_STORE_S = 0.5
"""How often a waiting request looks for a decision that was made on another replica."""


class Holder:
    def __init__(self, ledger: Ledger, journal: Journal, metrics: Metrics) -> None:
        self._ledger = ledger
        self._journal = journal
        self._metrics = metrics
        self._waiting = 0
        self.closing = False
        """Set at shutdown. Holds stay open in the ledger, and their clients are told to resend."""

    def draft(self, exchange: Exchange, finding: Finding, occasion: str = "0") -> Hold:
        """The hold for a finding: the one that an earlier try opened, or a new one."""
        opened, kind, now = exchange.position.opened, holding.kind_of(finding), time.time()
        hold_id = holding.hold_id(opened.run.id, exchange.at, kind, occasion)
        if isinstance(known := opened.records.get(f"hold:{hold_id}"), Hold):
            return known
        turn_began, settings = exchange.supervisor.turn_began, exchange.policy.holds
        turn = opened.entries[max(0, turn_began - opened.lost) :]
        tools = [attempt.tool for entry in turn for attempt in entry.attempts]
        return Hold(
            *(hold_id, exchange.at, exchange.position.step, now, kind, finding.watcher),
            reason=finding.evidence.sentence(quote=self._ledger.transcripts.limit > 0),
            observation=finding.evidence.observation(),
            nudge=nudge_for(finding, exchange.policy.wording, quote=False),
            anchor=exchange.anchor,
            deadline=now + settings.timeout_s,
            on_timeout=settings.outcome(kind),
            turn_began=turn_began,
            turn_started=opened.run.turn_started,
            calls=finding.evidence.calls if isinstance(finding.evidence, LongTurn) else len(tools),
            last_tools=tuple(tools[-holding.LAST_TOOLS :]),
        )

    def show_card(self, exchange: Exchange, finding: Finding) -> None:
        """For a check-in that does not wait. The turn's earlier card gives way to it."""
        card = replace(self.draft(exchange, finding), waits=False)
        self._replace_cards(exchange, card)
        self._ledger.note(exchange.position.opened, f"hold:{card.id}", card)

    async def wait(
        self,
        exchange: Exchange,
        outlet: Outlet,
        hold: Hold,
        finding: Finding,
        meanwhile: Callable[[], Awaitable[None]] | None = None,
    ) -> Decision:
        """A hold that nobody could see, for want of a store or a known key, times out at once."""
        opened, timeout = exchange.position.opened, hold.timed_out(time.time())
        if not opened.accepted or self._waiting >= MOST_OPEN_HOLDS:
            return steering.decision_on(opened.records, hold) or timeout
        try:
            self._replace_cards(exchange, hold)
            hold = await self._ledger.record(opened, f"hold:{hold.id}", hold)
        except StoreError:
            return timeout
        self._journal.intervened(exchange, finding, hold.id, hold.id)
        if decision := _final_decision(opened, hold):
            return decision
        self._journal.set_state(exchange, State.HELD)
        self._waiting += 1
        gauge = self._metrics.open_holds[exchange.caller.name]
        gauge.inc()
        try:
            decision = await self._watch(exchange, outlet, hold, meanwhile)
        finally:
            self._waiting -= 1
            gauge.dec()
        self._journal.set_state(exchange, State.RUNNING)
        return decision

    async def _watch(
        self,
        exchange: Exchange,
        outlet: Outlet,
        hold: Hold,
        meanwhile: Callable[[], Awaitable[None]] | None,
    ) -> Decision:
        opened, asked = exchange.position.opened, time.monotonic()
        side: asyncio.Future[None] | None = None
        try:
            while (decision := _final_decision(opened, hold)) is None:
                if self.closing:
                    raise Overloaded("The proxy is restarting. Send the request again to rejoin.")
                if time.time() >= hold.deadline:
                    return await self._ledger.time_out(opened, hold)
                await (outlet.keep_alive() if exchange.streamed else outlet.pad())
                if side and side.done():
                    side.result()
                    side = None
                if meanwhile and side is None:
                    side = asyncio.ensure_future(meanwhile())
                await asyncio.sleep(LOOK_S)
                if time.monotonic() - asked >= ASK_STORE_S:
                    asked = time.monotonic()
                    with suppress(StoreError):
                        await self._ledger.reread(opened)
        finally:
            if side:
                side.cancel()
        return decision

    def _replace_cards(self, exchange: Exchange, hold: Hold) -> None:
        opened = exchange.position.opened
        if hold.kind is not HoldKind.CHECK_IN:
            return
        for card in steering.undecided(opened.records):
            if card.kind is HoldKind.CHECK_IN and card.at < hold.at:
                self._journal.close_hold(opened, card, "A later check-in has taken its place.")


def _final_decision(opened: OpenRun, hold: Hold) -> Decision | None:
    """Until the store has it, another replica's may yet turn out to be the first."""
    is_unsaved = f"decision:{hold.id}" in opened.unsaved
    return None if is_unsaved else steering.decision_on(opened.records, hold)
