"""Records our edits, and puts the earlier ones back."""

from contextlib import suppress

from loopwarden.gateway.exchange import Exchange
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import StoreError
from loopwarden.supervision.verdict import Finding
from loopwarden.supervision.wording import nudge_for
from loopwarden.telemetry.metrics import Metrics
from loopwarden.trajectory.edits import Edit, Mend, Nudge, Placement, Veto, locate
from loopwarden.trajectory.messages import signed
from loopwarden.trajectory.text import storable
from loopwarden.watchers.reviewer import SECOND_OPINION


class Editor:
    def __init__(self, ledger: Ledger, metrics: Metrics) -> None:
        self._ledger = ledger
        self._metrics = metrics

    def put_back(self, exchange: Exchange) -> None:
        opened = exchange.position.opened
        # By slot, so that every replica has the same order whichever way it came by them.
        records = ((slot, opened.records[slot]) for slot in sorted(opened.records))
        edits = {
            slot: record
            for slot, record in records
            if isinstance(record, Edit)
            and not (isinstance(record, Veto) and record.dialect not in ("", exchange.dialect.name))
        }
        located = locate(edits.values(), exchange.history, exchange.position.trimmed)
        exchange.edits = []
        for slot, (edit, entry, place) in zip(edits, located, strict=True):
            if place and (place.last >= 0 or isinstance(edit, Mend)):
                exchange.edits.append((edit, place))
            elif entry is None and exchange.is_step and slot not in opened.dropped:
                opened.dropped.add(slot)
                self._metrics.edits_dropped[exchange.caller.name].inc()

    async def nudge_about(self, exchange: Exchange, finding: Finding) -> bool:
        entry, placement = exchange.history.entries[-1], exchange.placement
        if finding.evidence.is_untrusted and placement is Placement.DEVELOPER:
            placement = Placement.USER
        in_result = placement is Placement.RESULT and entry.author is None and bool(entry.attempts)
        text = nudge_for(finding, exchange.policy.wording, quote=in_result)
        return await self.nudge(exchange, text, finding.watcher, placement)

    async def nudge(
        self, exchange: Exchange, text: str, source: str, placement: Placement | None = None
    ) -> bool:
        """Each source nudges once at an entry. A nudge that could not be put back is not sent."""
        anchor, text = exchange.anchor, signed(storable(text, exchange.caller.key))
        placement = placement or exchange.placement
        if placement is Placement.DEVELOPER and SECOND_OPINION in text:  # As from a hold's card.
            placement = Placement.USER
        nudge = Nudge(anchor, text, placement)
        with suppress(StoreError):
            await self._ledger.record(
                exchange.position.opened, f"nudge:{anchor.link:x}:{source}", nudge
            )
            self.put_back(exchange)
            return True
        return False
