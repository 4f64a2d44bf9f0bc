"""Takes a request from its body to its verdict, and to the edits that go upstream with it."""

import time
from contextlib import suppress

from aiohttp import web
from cachetools import LRUCache

from loopwarden.dialects.bodies import Unreadable, parse
from loopwarden.dialects.reader import Reader
from loopwarden.dialects.routes import Endpoint
from loopwarden.gateway.callers import Caller
from loopwarden.gateway.chaining import NOT_IN_REQUEST, Chaining
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.journal import Journal
from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import StoreError
from loopwarden.ledger.tracking import Arrival, track
from loopwarden.supervision.policy import Mode, Policy
from loopwarden.supervision.records import Stop, standing_stop
from loopwarden.supervision.runs import State
from loopwarden.supervision.supervisor import Supervisor
from loopwarden.supervision.verdict import Finding
from loopwarden.supervision.wording import render
from loopwarden.telemetry.logs import Lapses
from loopwarden.telemetry.metrics import Metrics
from loopwarden.trajectory.edits import Edit, Nudge, Placement, locate
from loopwarden.trajectory.history import extend
from loopwarden.trajectory.messages import Prompt
from loopwarden.trajectory.text import excerpt
from loopwarden.watchers.base import Action
from loopwarden.watchers.evidence import Evidence, Stated

LONGEST_RUN_NAME = 256
ACCEPTED_KEYS = 10_000


class Judge:
    def __init__(
        self, ledger: Ledger, chaining: Chaining, journal: Journal, metrics: Metrics, lapses: Lapses
    ) -> None:
        self._ledger = ledger
        self._chaining = chaining
        self._journal = journal
        self._metrics = metrics
        self._lapses = lapses
        self._reader = Reader()
        self._accepted: LRUCache[str, bool] = LRUCache(ACCEPTED_KEYS)

    async def judge(
        self, request: web.BaseRequest, caller: Caller, endpoint: Endpoint, raw: bytes
    ) -> Exchange:
        """Raises `Unreadable`, and `NotStored` for an id that cannot be used."""
        exchange = await self._place(request, caller, endpoint, raw)
        supervisor, opened = exchange.supervisor, exchange.position.opened
        exchange.finding = supervisor.advance(opened.entries)
        exchange.halted_at = supervisor.halted_at
        if opened.records:
            self._recall(exchange)
        if exchange.finding:
            await self._act(exchange, exchange.finding)
        if exchange.is_step and (exchange.finding or opened.records):
            self._journal.set_state(exchange, self._state(exchange))
        return exchange

    async def stop(self, exchange: Exchange, watcher: str, evidence: Evidence) -> None:
        """Halts a run for a reason that its history will not show, so it is recorded."""
        opened, at = exchange.position.opened, exchange.position.at
        self._ledger.note(opened, f"stop:{at}", Stop(at, watcher, evidence.observation()))
        finding = exchange.finding = Finding(watcher, Action.HALT, evidence)
        exchange.action, exchange.halted_at = Action.HALT, at
        self._journal.intervened(exchange, finding, at)
        self._journal.set_state(exchange, State.HALTED)
        with suppress(StoreError):
            await self._ledger.save(opened)

    async def accept(self, exchange: Exchange) -> None:
        """An upstream has taken the key, so its run may be stored. Anyone can make a key up."""
        opened = exchange.position.opened
        is_needed = exchange.caller.policy.mode is not Mode.OFF or exchange.caller.upstream.has_key
        if not (is_needed and exchange.is_step):
            return
        opened.accepted = self._accepted[exchange.caller.owner] = True
        self._ledger.touch(opened)
        if exchange.edits:
            with suppress(StoreError):
                await self._ledger.save(opened)

    async def _place(
        self, request: web.BaseRequest, caller: Caller, endpoint: Endpoint, raw: bytes
    ) -> Exchange:
        dialect, link = endpoint.dialect, None
        if caller.upstream.has_key and dialect.keeps_history:
            await self._chaining.check_owner(caller, dialect.references(parse(raw)))
        reading = self._reader.reading(caller.key, caller.policy.automatic_prompts)
        body, history = self._reader.read(dialect, raw, reading)
        if dialect.parent(body):
            raw, history, link = await self._chaining.rebuild(caller, dialect, raw, body, reading)
        if not (history.entries or history.link):
            raise Unreadable("the body holds no conversation")
        if not history.entries:  # Some agents open with their instructions alone.
            history = extend(history, [Prompt(NOT_IN_REQUEST, "")], reading)
        name = request.headers.get("x-loopwarden-run", "")
        arrival = Arrival(
            caller.owner,
            caller.name,
            history.entries,
            time.time(),
            name=name and excerpt(name, LONGEST_RUN_NAME, caller.key),
            retry=request.headers.get("x-stainless-retry-count", "0") != "0",
            is_step=endpoint.is_step and not dialect.only_compacts(body),
        )
        position = await track(self._ledger, arrival)
        if arrival.is_step and caller.policy.mode is not Mode.OFF:
            position.opened.accepted |= caller.listed or caller.owner in self._accepted
        self._ledger.touch(position.opened)
        supervisor = self._supervisor(position.opened, caller.policy)
        return Exchange(
            *(request, caller, dialect, raw, body, history, reading, position, supervisor),
            link=link,
            is_step=arrival.is_step,
        )

    def _supervisor(self, opened: OpenRun, policy: Policy) -> Supervisor:
        kept = opened.supervisor
        if kept is None or kept.policy is not policy or kept.lost != opened.lost:
            kept = opened.supervisor = Supervisor(policy, self._lapses.watcher_crashed, opened.lost)
        return kept

    def _recall(self, exchange: Exchange) -> None:
        """Adds what the ledger knows and the request does not show."""
        self._put_back_edits(exchange)
        if not exchange.is_step:
            return
        nudge = self._journal.open_nudge(exchange)
        if nudge and exchange.supervisor.calm_at > nudge.at:
            self._journal.recovered(exchange, nudge)
        records = exchange.position.opened.records.values()
        stop = standing_stop(records, exchange.supervisor.turn_began)
        if stop and exchange.enforced:
            exchange.finding = Finding(stop.watcher, Action.HALT, Stated(stop.observation))
            exchange.halted_at = stop.at

    def _put_back_edits(self, exchange: Exchange) -> None:
        opened = exchange.position.opened
        edits = {slot: edit for slot, edit in opened.records.items() if isinstance(edit, Edit)}
        located = locate(edits.values(), exchange.history, exchange.position.trimmed)
        exchange.edits = []
        for slot, (edit, entry, place) in zip(edits, located, strict=True):
            if place and place.last >= 0:
                exchange.edits.append((edit, place))
            elif entry is None and exchange.is_step and slot not in opened.dropped:
                opened.dropped.add(slot)
                self._metrics.edits_dropped[exchange.caller.name].inc()

    async def _act(self, exchange: Exchange, finding: Finding) -> None:
        nudges = exchange.enforced and finding.action is Action.NUDGE
        if (nudges and not await self._nudge(exchange, finding)) or not exchange.is_step:
            return
        if exchange.enforced:
            exchange.action = finding.action
        at = exchange.halted_at if finding.action is Action.HALT else exchange.position.at
        self._journal.intervened(exchange, finding, at)

    async def _nudge(self, exchange: Exchange, finding: Finding) -> bool:
        """A nudge that could not be put back later is not sent at all."""
        entry, placement = exchange.history.entries[-1], exchange.placement
        wording = exchange.caller.policy.wording
        in_result = placement is Placement.RESULT and entry.author is None and bool(entry.attempts)
        template = wording.firm_nudge if finding.firm else wording.nudge
        nudge = Nudge(
            exchange.anchor, render(template, finding.evidence, quote=in_result), placement
        )
        try:
            await self._ledger.record(exchange.position.opened, f"nudge:{entry.link:x}", nudge)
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
