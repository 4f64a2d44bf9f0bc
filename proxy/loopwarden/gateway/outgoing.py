"""What goes upstream: the client's own bytes, unless something has to change."""

from collections.abc import Iterator

from loopwarden.dialects.bodies import Json, dump, parse_exactly
from loopwarden.dialects.editing import Placed, apply_edits
from loopwarden.gateway.request import Request
from loopwarden.trajectory.edits import Edit, Mend, Veto, locate
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.history import Place
from loopwarden.trajectory.messages import SYNTHETIC_BYTES


def outgoing(request: Request) -> bytes:
    link, edits = request.link, edits_of(request)
    is_edited = edits or request.follow_up or (link and (link.withheld or link.parent))
    if not (is_edited or _hides_tools(request) or _may_hold_our_ids(request)):
        return request.raw
    body = _edited(request, edits)
    return dump(body) if is_edited or body != parse_exactly(request.raw) else request.raw


def outgoing_body(request: Request) -> Json:
    return _edited(request, edits_of(request))


def edits_of(request: Request) -> list[Placed]:
    """The run's edits that belong in this request, each with its place."""
    return [
        (edit, place)
        for _, edit, _, place in _located(request)
        if place and (place.last >= 0 or isinstance(edit, Mend))
    ]


def lost_edits(request: Request) -> set[str]:
    """The slots of the edits whose anchor has gone from the history."""
    return {slot for slot, _, entry, _ in _located(request) if entry is None}


def _located(request: Request) -> Iterator[tuple[str, Edit, Entry | None, Place | None]]:
    records, dialects = request.opened.records, ("", request.dialect.name)
    edits: dict[str, Edit] = {}
    # By slot, so that every replica has the same order whichever way it came by them.
    for slot in sorted(records):
        record = records[slot]
        is_foreign = isinstance(record, Veto) and record.dialect not in dialects
        if isinstance(record, Edit) and not is_foreign:
            edits[slot] = record
    if edits:
        located = locate(edits.values(), request.history, request.position.trimmed)
        yield from ((slot, *found) for slot, found in zip(edits, located, strict=True))


def _edited(request: Request, edits: list[Placed]) -> Json:
    if request.follow_up:
        return request.follow_up
    dialect, link, body = request.dialect, request.link, parse_exactly(request.raw)
    if edits:
        body = apply_edits(dialect, body, edits)
    if _may_hold_our_ids(request) and isinstance(body.get(dialect.history_field), list):
        body[dialect.history_field] = dialect.scrub(dialect.items(body))
    if link and link.withheld:
        body = dialect.resumed(body, parse_exactly(link.withheld))
    elif link and link.parent:
        body = dialect.chained(body, link.parent, dialect.items(body))
    if _hides_tools(request):
        body = dialect.without_tools(body, request.caller.policy.tools.always_refuses)
    return body


def _hides_tools(request: Request) -> bool:
    return request.enforced and request.caller.policy.tools.hide_denied


def _may_hold_our_ids(request: Request) -> bool:
    return request.history.has_our_ids and SYNTHETIC_BYTES in request.raw
