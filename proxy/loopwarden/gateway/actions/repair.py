"""Mends a history that its provider would reject."""

from xxhash import xxh3_64_hexdigest

from loopwarden.dialects import mending
from loopwarden.dialects.base import Items
from loopwarden.dialects.bodies import dump, parse
from loopwarden.dialects.editing import pack_items, unpack_items
from loopwarden.gateway.recording.journal import Journal
from loopwarden.gateway.request import Request
from loopwarden.supervision import slots
from loopwarden.supervision.records import RepairKind
from loopwarden.supervision.repairs import RepairSettings
from loopwarden.supervision.verdict import Verdict
from loopwarden.trajectory.edits import Edit, Mend, anchor_of
from loopwarden.trajectory.history import Place


async def mend(journal: Journal, request: Request, settings: RepairSettings) -> None:
    """Records an edit for each step whose calls and results do not pair up."""
    dialect, history = request.dialect, request.history
    items, kept = dialect.items(parse(request.raw)), _kept(request)
    places = zip(history.places, history.entries, strict=True)
    steps = {place: entry for place, entry in places if entry.author is None}
    edits: dict[str, Edit] = {}
    late = kept != [] and dialect.offers_async_tools(request.body)
    for fault in mending.faults(dialect, items, kept, late):
        entry = steps.get(Place(fault.first, fault.last))
        missing = fault.unanswered if settings.missing_results else []
        orphans = fault.orphans if settings.orphan_results else {}
        if entry is None or not (missing or orphans):
            continue
        anchor = anchor_of(entry, request.position.trimmed)
        results = mending.results_for(dialect, fault, items, kept or []) if missing else []
        # A link leaves out the ids of results, and a branch of a run inherits its edits.
        occasion = f"{anchor.link:x}:{xxh3_64_hexdigest(dump([results, orphans]))}"
        slot = slots.mend(occasion, dialect.name)
        if slot in request.opened.records:
            continue
        if missing:
            reason = f"Step {anchor.step} has a call with no result."
            journal.repaired(request, RepairKind.MISSING_RESULT, reason, occasion)
        if orphans:
            reason = f"Step {anchor.step} has a result with no call."
            journal.repaired(request, RepairKind.ORPHAN_RESULT, reason, occasion)
        packed = request.caller.redacted(pack_items(results))
        edits[slot] = Mend(anchor, packed, orphans, dialect.name)
    if edits and request.enforced:
        await journal.commit(request, Verdict(writes=edits))


def _kept(request: Request) -> Items | None:
    """The reply that a request goes on from. A conversation can gain items that we never see."""
    link = request.link
    if not request.dialect.parent(request.body):
        return []
    if link is None or not link.said or link.withheld or request.adds_to_conversation:
        return None
    return unpack_items(link.said)
