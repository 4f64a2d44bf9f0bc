"""Records repairs, and mends a history that its provider would reject."""

import time

from xxhash import xxh3_64_hexdigest

from loopwarden.dialects import mending
from loopwarden.dialects.base import Items
from loopwarden.dialects.bodies import dump, parse
from loopwarden.dialects.editing import pack_items, unpack_items
from loopwarden.gateway.editor import Editor
from loopwarden.gateway.exchange import Exchange
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision.policy import Mode
from loopwarden.supervision.records import Repair, RepairKind
from loopwarden.telemetry.logs import log_event
from loopwarden.telemetry.metrics import Metrics
from loopwarden.trajectory.edits import Edit, Mend, anchor_of
from loopwarden.trajectory.history import Place


class Repairs:
    def __init__(self, ledger: Ledger, editor: Editor, metrics: Metrics) -> None:
        self._ledger = ledger
        self._editor = editor
        self._metrics = metrics

    def record(self, exchange: Exchange, kind: RepairKind, reason: str, occasion: object) -> None:
        """The ledger has each once. Work that a resend causes again is counted again."""
        position, key, shadow = exchange.position, exchange.caller.name, not exchange.enforced
        mode = Mode.of(shadow)
        repair = Repair(position.at, position.step, time.time(), kind, reason, shadow)
        is_new = self._ledger.note(position.opened, f"repair:{mode}:{kind}:{occasion}", repair)
        is_mend = kind in (RepairKind.MISSING_RESULT, RepairKind.ORPHAN_RESULT)
        if not exchange.is_step or (is_mend and not is_new):
            return
        self._metrics.repairs[key, kind, mode].inc()
        where = {"key": key, "run": position.opened.run.id, "step": position.step, "kind": kind}
        done = "would repair (shadow)" if shadow else "repair"
        log_event("repair", done, where, reason, mode=mode)

    async def keep(self, exchange: Exchange, edits: dict[str, Edit]) -> None:
        """They stand even with the store down, and are then put back from memory alone."""
        opened = exchange.position.opened
        if [slot for slot, edit in edits.items() if self._ledger.note(opened, slot, edit)]:
            await self._ledger.try_to_save(opened)
            self._editor.put_back(exchange)

    async def mend(self, exchange: Exchange) -> None:
        settings, dialect, history = exchange.policy.repairing, exchange.dialect, exchange.history
        items, kept = dialect.items(parse(exchange.raw)), _kept(exchange)
        places = zip(history.places, history.entries, strict=True)
        steps = {place: entry for place, entry in places if entry.author is None}
        edits: dict[str, Edit] = {}
        for fault in mending.faults(dialect, items, kept):
            entry = steps.get(Place(fault.first, fault.last))
            missing = fault.unanswered if settings.missing_results else []
            orphans = fault.orphans if settings.orphan_results else {}
            if entry is None or not (missing or orphans):
                continue
            anchor = anchor_of(entry, exchange.position.trimmed)
            results = mending.results_for(dialect, fault, items, kept or []) if missing else []
            # A link leaves out the ids of results, and a branch of a run inherits its edits.
            occasion = f"{anchor.link:x}:{xxh3_64_hexdigest(dump([results, orphans]))}"
            slot = f"mend:{occasion}:{dialect.name}"
            if slot in exchange.position.opened.records:
                continue
            if missing:
                reason = f"Step {anchor.step} has a call with no result."
                self.record(exchange, RepairKind.MISSING_RESULT, reason, occasion)
            if orphans:
                reason = f"Step {anchor.step} has a result with no call."
                self.record(exchange, RepairKind.ORPHAN_RESULT, reason, occasion)
            packed = exchange.caller.redacted(pack_items(results))
            edits[slot] = Mend(anchor, packed, orphans, dialect.name)
        if exchange.enforced:
            await self.keep(exchange, edits)


def _kept(exchange: Exchange) -> Items | None:
    """The reply that a request goes on from. A conversation can gain items that we never see."""
    link = exchange.link
    if not exchange.dialect.parent(exchange.body):
        return []
    if link is None or not link.said or link.withheld or exchange.adds_to_conversation:
        return None
    return unpack_items(link.said)
