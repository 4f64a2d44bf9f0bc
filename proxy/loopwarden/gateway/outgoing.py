"""What goes upstream: the client's own bytes, unless something has to change."""

from collections.abc import Iterator
from dataclasses import replace

from loopwarden.dialects.bodies import Json, dump, parse_exactly
from loopwarden.dialects.editing import Placed, apply_edits
from loopwarden.dialects.halts import with_plain_refusals, without_halts
from loopwarden.gateway import narrowing, reasoning
from loopwarden.gateway.request import Request
from loopwarden.supervision import slots, steering
from loopwarden.supervision.refusals import Kind, Suspect, Try, suspect
from loopwarden.trajectory.edits import Edit, Form, Handed, Mend, Veto, locate
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.history import Place
from loopwarden.trajectory.messages import PREFIX, SYNTHETIC_BYTES
from loopwarden.watchers.base import Action


def outgoing(request: Request, changes: Try | None = None) -> bytes:
    """The body to send. `changes` gives some edits another form than the ledger does."""
    forms = _forms(request, changes)
    if request.follow_up and changes and _withdraws_a_veto(request, changes):
        request = without_follow_up(request)
    link, edits = request.link, list(_placed(request, forms).values())
    is_edited = edits or request.follow_up or (link and (link.withheld or link.parent))
    has_our_words = _may_hold_our_ids(request) or _has_odd_halt(request)
    changes_tools = _hides_tools(request) or request.remedy(Action.WITHHOLD)
    is_mixed = reasoning.may_be_mixed(request)
    if not (is_edited or forms or changes_tools or has_our_words or is_mixed):
        return request.raw
    body = reasoning.for_its_model(request, _edited(request, edits, forms), forms)
    body = narrowing.narrowed(request, body, forms)
    if request.is_handed:
        body = {**body, "model": request.model}
    return dump(body) if is_edited or body != parse_exactly(request.raw) else request.raw


def outgoing_body(request: Request) -> Json:
    """The body with its edits, and without what a remedy changes for this one request."""
    return reasoning.for_its_model(request, with_all_reasoning(request), _forms(request))


def with_all_reasoning(request: Request) -> Json:
    """As `outgoing_body`, but for no model in particular."""
    return _edited(request, edits_of(request), _forms(request))


def without_follow_up(request: Request) -> Request:
    """The request as it was before any veto. A conversation cannot go back there."""
    return request if request.adds_to_conversation else replace(request, follow_up=None)


def edits_of(request: Request) -> list[Placed]:
    """The run's edits that belong in this request, each with its place."""
    return list(_placed(request, _forms(request)).values())


def lost_edits(request: Request) -> set[str]:
    """The slots of the edits whose anchor has gone from the history."""
    return {slot for slot, _, entry, _ in _located(request, _forms(request)) if entry is None}


def suspects_in(request: Request, body: bytes) -> list[Suspect]:
    """All that is ours in a request that goes upstream as `body`."""
    forms, entries, trimmed = _forms(request), request.history.entries, request.position.trimmed
    suspects = [
        suspect(slot, edit, entries, trimmed) for slot, (edit, _) in _placed(request, forms).items()
    ]
    if request.compacts:  # Its summary would keep the tool's own result for good.
        suspects = [one for one in suspects if one.kind is not Kind.RESULT]
    if not request.is_step:
        suspects = [one._replace(guards=False) for one in suspects]
    if withheld := narrowed_choice(request):
        suspects.append(withheld)
    if mixed := reasoning.suspect_in(request, forms):
        suspects.append(mixed)
    present = {
        (slots.HIDING, Kind.HIDING): _hides_tools(request),
        (slots.HALTS, Kind.HALT): slots.HALTS in forms or _may_hold_a_halt(request, body),
    }
    for (name, kind), is_present in present.items():
        both = (Form.KEPT, Form.WITHDRAWN)
        order = both[::-1] if forms.get(name) is Form.WITHDRAWN else both
        if is_present and outgoing(request, {name: order[1]}) != body:
            suspects.append(Suspect(name, kind, request.anchor, order))
    return suspects


def narrowed_choice(request: Request) -> Suspect | None:
    """How a withheld tool is kept from the model's choice, if it is."""
    if request.remedy(Action.WITHHOLD) is None:
        return None
    return narrowing.suspect_in(request, outgoing_body(request), _forms(request))


def _forms(request: Request, changes: Try | None = None) -> Try:
    records = request.opened.records
    return {**steering.forms(records), **(changes or {})} if records or changes else {}


def _withdraws_a_veto(request: Request, changes: Try) -> bool:
    return any(isinstance(request.opened.records.get(slot), Veto) for slot in changes)


def _placed(request: Request, forms: Try) -> dict[str, Placed]:
    return {
        slot: (edit, place)
        for slot, edit, _, place in _located(request, forms)
        if place and (place.last >= 0 or isinstance(edit, Mend))
    }


def _located(
    request: Request, forms: Try
) -> Iterator[tuple[str, Edit, Entry | None, Place | None]]:
    dialects = ("", request.dialect.name)
    edits = {
        slot: edit
        for slot, edit in steering.standing_edits(request.opened.records, forms).items()
        if not isinstance(edit, Handed)  # It is found by its marks, and needs no place.
        and (not isinstance(edit, Veto) or edit.dialect in dialects)
    }
    if edits:
        located = locate(edits.values(), request.history, request.position.trimmed)
        yield from ((slot, *found) for slot, found in zip(edits, located, strict=True))


def _edited(request: Request, edits: list[Placed], forms: Try) -> Json:
    if request.follow_up:
        return request.follow_up
    dialect, link, body = request.dialect, request.link, parse_exactly(request.raw)
    if edits:
        body = apply_edits(dialect, body, edits)
    if _may_hold_our_ids(request) and isinstance(body.get(dialect.history_field), list):
        body[dialect.history_field] = dialect.scrub(dialect.items(body))
    message = request.caller.policy.halt.message
    body = dialect.fit_halts(body, message)
    drops_halts = forms.get(slots.HALTS) is Form.WITHDRAWN
    if link and link.withheld:
        withheld = parse_exactly(link.withheld)
        if drops_halts:
            withheld[dialect.history_field] = with_plain_refusals(dialect, dialect.items(withheld))
        body = dialect.resumed(body, withheld)
    elif link and link.parent:
        body = dialect.chained(body, link.parent, dialect.items(body))
    if drops_halts and isinstance(body.get(dialect.history_field), list):
        body[dialect.history_field] = without_halts(dialect, dialect.items(body), message)
    if _hides_tools(request) and forms.get(slots.HIDING) is not Form.WITHDRAWN:
        body = dialect.without_tools(body, request.caller.policy.tools.always_refuses)
    return body


def _hides_tools(request: Request) -> bool:
    return request.enforced and request.caller.policy.tools.hide_denied


def _has_odd_halt(request: Request) -> bool:
    """Whether the history may hold a halt of ours that its provider would refuse as it is."""
    return request.history.has_halts and request.dialect.halts_may_need_fitting(request.raw)


def _may_hold_a_halt(request: Request, body: bytes) -> bool:
    return bool(request.caller.policy.halt.message) or PREFIX.encode() in body


def _may_hold_our_ids(request: Request) -> bool:
    return request.history.has_our_ids and SYNTHETIC_BYTES in request.raw
