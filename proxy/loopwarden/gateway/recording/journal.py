"""Records what supervision did, once, in the ledger, the metrics and the log."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.recording.stuck_runs import Census, Stall
from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision import steering
from loopwarden.supervision.policy import Mode
from loopwarden.supervision.records import (
    Applied,
    Decision,
    Hold,
    Intervention,
    Order,
    Outcome,
    Recovery,
)
from loopwarden.supervision.runs import State, group_of
from loopwarden.supervision.verdict import Finding
from loopwarden.telemetry.logs import log_event
from loopwarden.telemetry.metrics import Metrics
from loopwarden.watchers.base import Action
from loopwarden.watchers.table import finds_stalls


@dataclass(frozen=True, slots=True)
class Notice:
    """An intervention that was enforced, for whoever has to tell people of it."""

    action: Action
    key: str
    run: str
    step: int
    watcher: str
    reason: str
    hold: str | None = None


class Journal:
    def __init__(self, ledger: Ledger, metrics: Metrics) -> None:
        self._ledger = ledger
        self._metrics = metrics
        self.census = Census(ledger, metrics)
        self.listeners: list[Callable[[Notice], None]] = []
        """Each is called on the request's own path, so it must neither wait nor raise."""

    def intervened(
        self, exchange: Exchange, finding: Finding, occasion: object = "", hold: str | None = None
    ) -> None:
        """`occasion` tells apart several findings of one watcher on one request."""
        position, key, action = exchange.position, exchange.caller.name, finding.action
        at = finding.since if action is Action.HALT else position.at
        mode = Mode.of(finding.shadow)
        reason = finding.evidence.sentence(quote=self._ledger.transcripts.limit > 0)
        record = Intervention(
            at, position.step, time.time(), finding.watcher, action, reason, finding.shadow
        )
        source = "" if action is Action.HALT else f"{finding.watcher}:{occasion}"
        slot = f"{mode}:{action}:{at}:{source}"
        if not (exchange.is_step and self._ledger.note(position.opened, slot, record)):
            return
        run = position.opened.run
        self._ledger.update(
            position.opened, watchers=tuple(sorted({*run.watchers, finding.watcher}))
        )
        if run.before_stall is None and finds_stalls(finding.watcher):
            self._ledger.update(position.opened, before_stall=position.opened.spend)
            self._count_in_group(exchange, "stalled")
        self._metrics.interventions[key, finding.watcher, action, mode].inc()
        where = {"key": key, "run": run.id, "step": position.step, "watcher": finding.watcher}
        done = f"would {action} (shadow)" if finding.shadow else action
        log_event("intervention", done, where, reason, action=action, mode=mode)
        if position.opened.accepted and not finding.shadow:
            for listener in self.listeners:
                listener(Notice(action, key, run.id, position.step, finding.watcher, reason, hold))

    def judged(self, exchange: Exchange) -> None:
        """Brings the run's state, its cards and its count of recoveries up to this request."""
        nudge = None
        if exchange.position.opened.records:
            turn_began = exchange.supervisor.turn_began
            self._close_holds(exchange, "A person has started a new turn.", before=turn_began)
            self._close_holds(
                exchange, "The agent has gone on without it.", before=exchange.at, only_waiting=True
            )
            nudge = self._open_nudge(exchange)
            if nudge and exchange.supervisor.calm_at > nudge.at:
                self._recovered(exchange, nudge)
                nudge = None
        self._count_if_stuck(exchange, nudge)
        if exchange.action is Action.HALT:
            self.set_state(exchange, State.HALTED)
        else:
            self.set_state(exchange, State.NUDGED if nudge and not nudge.shadow else State.RUNNING)

    def assign_group(self, exchange: Exchange) -> None:
        opened = exchange.position.opened
        share = exchange.policy.control_group if exchange.enforced else 0
        before = opened.run.group
        group = before if before and share else group_of(opened.run.id, share)
        if group is not before:
            self._ledger.update(opened, group=group)
            self._count_in_group(exchange, "began")

    def answered(self, exchange: Exchange) -> None:
        """The model has replied with no call. That ends the turn, unless it acts through text."""
        opened = exchange.position.opened
        if opened.run.length > exchange.at or exchange.acts_through_text:
            return
        if opened.records:
            # A nudged model that answers at last has changed course, and sends nothing further.
            if nudge := self._open_nudge(exchange):
                self._recovered(exchange, nudge)
            self._close_holds(exchange, "The model has answered.", before=exchange.at + 1)
            for command in steering.pending(opened.records):
                if command.order is Order.NUDGE and not command.between_turns:
                    unsent = Applied(exchange.at, exchange.position.step, sent=False)
                    self._ledger.note(opened, f"applied:{command.id}", unsent)
        self.census.note(opened.run.id, None)
        self.set_state(exchange, State.ANSWERED)

    def close_hold(self, opened: OpenRun, hold: Hold, why: str) -> None:
        closing = Decision(hold.id, time.time(), Outcome.CLOSED, message=why)
        self._ledger.note(opened, f"decision:{hold.id}", closing)

    def set_state(self, exchange: Exchange, state: State) -> None:
        if exchange.position.opened.run.state is not state:
            self._ledger.update(exchange.position.opened, state=state)

    def _count_if_stuck(self, exchange: Exchange, nudge: Intervention | None) -> None:
        found, stall = nudge or exchange.finding, None
        if found and finds_stalls(found.watcher):
            mode = Mode.of(found.shadow)
            stall = Stall(exchange.at, (exchange.caller.name, found.watcher, mode))
        self.census.note(exchange.position.opened.run.id, stall)

    def _close_holds(
        self, exchange: Exchange, why: str, *, before: int, only_waiting: bool = False
    ) -> None:
        opened = exchange.position.opened
        for hold in steering.undecided(opened.records):
            if hold.at < before and (hold.waits or not only_waiting):
                self.close_hold(opened, hold, why)

    def _open_nudge(self, exchange: Exchange) -> Intervention | None:
        """This turn's latest nudge about a stall, unless the run has recovered or halted since."""
        records = exchange.position.opened.records
        latest = max(
            (
                one
                for one in steering.each(records, Intervention)
                if (one.action is Action.HALT and not one.shadow)
                or (one.action is Action.NUDGE and finds_stalls(one.watcher))
            ),
            key=lambda one: (one.at, one.time),
            default=None,
        )
        if (
            not latest
            or latest.action is Action.HALT
            or latest.at <= exchange.supervisor.turn_began
        ):
            return None
        return None if f"recovery:{latest.at}" in records else latest

    def _recovered(self, exchange: Exchange, nudge: Intervention) -> None:
        record = Recovery(nudge.at, time.time())
        if self._ledger.note(exchange.position.opened, f"recovery:{nudge.at}", record):
            mode = Mode.of(nudge.shadow)
            self._metrics.recoveries[exchange.caller.name, nudge.watcher, mode].inc()
            if not exchange.position.opened.run.stall_ended:
                self._ledger.update(exchange.position.opened, stall_ended=True)
                self._count_in_group(exchange, "ended")

    def _count_in_group(self, exchange: Exchange, event: str) -> None:
        if (group := exchange.position.opened.run.group) and exchange.is_step:
            self._metrics.group_runs[exchange.caller.name, group, event].inc()
