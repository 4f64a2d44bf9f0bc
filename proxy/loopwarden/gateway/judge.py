"""Takes a request from its body to its verdict, and to the edits that go upstream with it."""

import time
from contextlib import suppress

from aiohttp import web
from cachetools import LRUCache

from loopwarden.dialects.base import Dialect
from loopwarden.dialects.bodies import Unreadable, parse
from loopwarden.dialects.reader import Reader
from loopwarden.gateway.callers import Caller
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.journal import Journal
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import StoreError
from loopwarden.ledger.tracking import Arrival, track
from loopwarden.supervision.policy import Mode
from loopwarden.supervision.runs import State
from loopwarden.supervision.supervisor import Supervisor
from loopwarden.supervision.verdict import Finding
from loopwarden.supervision.wording import render
from loopwarden.telemetry.logs import Lapses
from loopwarden.telemetry.metrics import Metrics
from loopwarden.trajectory.edits import Edit, Nudge, Placement, anchor_of, locate
from loopwarden.trajectory.text import excerpt
from loopwarden.watchers.base import Action

LONGEST_RUN_NAME = 256
ACCEPTED_KEYS = 10_000


class Judge:
    def __init__(self, ledger: Ledger, journal: Journal, metrics: Metrics, lapses: Lapses) -> None:
        self._ledger = ledger
        self._journal = journal
        self._metrics = metrics
        self._lapses = lapses
        self._reader = Reader()
        self._accepted: LRUCache[str, bool] = LRUCache(ACCEPTED_KEYS)

    async def judge(
        self, request: web.BaseRequest, caller: Caller, dialect: Dialect, raw: bytes
    ) -> Exchange:
        """Raises `Unreadable`."""
        exchange = await self._place(request, caller, dialect, raw)
        supervisor = self._supervisor(exchange)
        finding = exchange.finding = supervisor.advance(exchange.position.opened.entries)
        if exchange.position.opened.records:
            self._put_back_edits(exchange)
            nudge = self._journal.open_nudge(exchange)
            if nudge and supervisor.calm_at > nudge.at:
                self._journal.recovered(exchange, nudge)
        if finding:
            await self._act(exchange, finding, supervisor)
        if finding or exchange.position.opened.records:
            self._journal.set_state(exchange, self._state(exchange))
        return exchange

    async def accept(self, exchange: Exchange) -> None:
        """An upstream has taken the key, so its run may be stored. Anyone can make a key up."""
        opened = exchange.position.opened
        if opened.accepted or exchange.caller.policy.mode is Mode.OFF:
            return
        opened.accepted = self._accepted[exchange.caller.owner] = True
        self._ledger.touch(opened)
        if exchange.edits:
            with suppress(StoreError):
                await self._ledger.save(opened)

    async def _place(
        self, request: web.BaseRequest, caller: Caller, dialect: Dialect, raw: bytes
    ) -> Exchange:
        body = parse(raw)
        reading = self._reader.reading(caller.key, caller.policy.automatic_prompts)
        history = self._reader.read(dialect, dialect.items(body), reading)
        if not history.entries:
            raise Unreadable("the body holds no conversation")
        name = request.headers.get("x-loopwarden-run", "")
        arrival = Arrival(
            caller.owner,
            caller.name,
            history.entries,
            time.time(),
            name=name and excerpt(name, LONGEST_RUN_NAME, caller.key),
            retry=request.headers.get("x-stainless-retry-count", "0") != "0",
        )
        position = await track(self._ledger, arrival)
        if caller.policy.mode is not Mode.OFF:
            position.opened.accepted |= caller.listed or caller.owner in self._accepted
        self._ledger.touch(position.opened)
        return Exchange(request, caller, dialect, raw, body, history, position)

    def _supervisor(self, exchange: Exchange) -> Supervisor:
        opened, policy = exchange.position.opened, exchange.caller.policy
        kept = opened.supervisor
        if kept is None or kept.policy is not policy or kept.lost != opened.lost:
            kept = opened.supervisor = Supervisor(policy, self._lapses.watcher_crashed, opened.lost)
        return kept

    def _put_back_edits(self, exchange: Exchange) -> None:
        opened = exchange.position.opened
        edits = {slot: edit for slot, edit in opened.records.items() if isinstance(edit, Edit)}
        located = locate(edits.values(), exchange.history, exchange.position.trimmed)
        exchange.edits = []
        for slot, (edit, entry, place) in zip(edits, located, strict=True):
            if place:
                exchange.edits.append((edit, place))
            elif entry is None and slot not in opened.dropped:
                opened.dropped.add(slot)
                self._metrics.edits_dropped[exchange.caller.name].inc()

    async def _act(self, exchange: Exchange, finding: Finding, supervisor: Supervisor) -> None:
        at = supervisor.halted_at if finding.action is Action.HALT else exchange.position.at
        if exchange.enforced:
            if finding.action is Action.NUDGE and not await self._nudge(exchange, finding):
                return
            exchange.action = finding.action
        self._journal.intervened(exchange, finding, at)

    async def _nudge(self, exchange: Exchange, finding: Finding) -> bool:
        """A nudge that could not be put back later is not sent at all."""
        entry, position = exchange.history.entries[-1], exchange.position
        placement = exchange.caller.upstream.settings.nudge_placement or exchange.dialect.placement
        wording = exchange.caller.policy.wording
        in_result = placement is Placement.RESULT and entry.author is None and bool(entry.attempts)
        template = wording.firm_nudge if finding.firm else wording.nudge
        text = render(template, finding.evidence, quote=in_result)
        nudge = Nudge(anchor_of(entry, position.trimmed), text, placement)
        try:
            await self._ledger.record(position.opened, f"nudge:{entry.link:x}", nudge)
        except StoreError:
            return False
        finally:
            self._put_back_edits(exchange)
        return True

    def _state(self, exchange: Exchange) -> State:
        if exchange.action is Action.HALT:
            return State.HALTED
        is_nudged = exchange.enforced and self._journal.open_nudge(exchange)
        return State.NUDGED if is_nudged else State.RUNNING
