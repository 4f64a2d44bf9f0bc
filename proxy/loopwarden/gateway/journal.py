"""Records what supervision did, once, in the ledger, the metrics and the log."""

import time

from msgspec.structs import replace

from loopwarden.dialects.bodies import Json
from loopwarden.gateway.exchange import Exchange
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision.policy import Mode
from loopwarden.supervision.records import Intervention, Recovery
from loopwarden.supervision.runs import State
from loopwarden.supervision.verdict import Finding
from loopwarden.telemetry.logs import log
from loopwarden.telemetry.metrics import Metrics
from loopwarden.watchers.base import Action


class Journal:
    def __init__(self, ledger: Ledger, metrics: Metrics) -> None:
        self._ledger = ledger
        self._metrics = metrics

    def intervened(self, exchange: Exchange, finding: Finding, at: int, number: int = 0) -> None:
        """`at` is where the finding arose. A halt that sticks arose before this request."""
        position, caller = exchange.position, exchange.caller
        mode, action, reason = caller.policy.mode, finding.action, finding.reason
        record = Intervention(
            at, position.step, time.time(), finding.watcher, action, reason, mode is Mode.SHADOW
        )
        if not self._ledger.note(position.opened, f"{mode}:{action}:{at}:{number}", record):
            return
        self._metrics.interventions[caller.name, finding.watcher, action, mode].inc()
        fields = {
            "key": caller.name,
            "run": position.opened.run.id,
            "step": position.step,
            "watcher": finding.watcher,
        }
        where = " ".join(f"{name}={value}" for name, value in fields.items())
        fields |= {"event": "intervention", "action": action, "mode": mode, "reason": reason}
        done = action if exchange.enforced else f"would {action} (shadow)"
        log.info(f"{done} {where}: {reason}", extra={"fields": fields})

    def used(self, exchange: Exchange, reported: Json) -> None:
        self._metrics.count_tokens(exchange.caller.name, exchange.dialect.usage(reported))

    def open_nudge(self, exchange: Exchange) -> Intervention | None:
        """This turn's latest nudge, if the run has neither recovered nor been halted since."""
        opened, turn_began = exchange.position.opened, exchange.supervisor.turn_began
        latest = None
        for record in opened.records.values():
            if isinstance(record, Intervention) and record.action in (Action.NUDGE, Action.HALT):
                latest = record if latest is None or record.at >= latest.at else latest
        if latest is None or latest.action is not Action.NUDGE or latest.at <= turn_began:
            return None
        return None if f"recovery:{latest.at}" in opened.records else latest

    def recovered(self, exchange: Exchange, nudge: Intervention) -> None:
        record = Recovery(nudge.at, time.time())
        if self._ledger.note(exchange.position.opened, f"recovery:{nudge.at}", record):
            mode = Mode.SHADOW if nudge.shadow else Mode.ENFORCE
            self._metrics.recoveries[exchange.caller.name, nudge.watcher, mode].inc()
            self.set_state(exchange, State.RUNNING)

    def set_state(self, exchange: Exchange, state: State) -> None:
        opened = exchange.position.opened
        if opened.run.state is not state:
            opened.run = replace(opened.run, state=state)
            self._ledger.touch(opened)
