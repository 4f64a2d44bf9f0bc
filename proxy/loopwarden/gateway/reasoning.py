"""Gives each model of a run that was handed off its own reasoning, and none of another's."""

from loopwarden.dialects.bodies import Json
from loopwarden.dialects.editing import pack_items, unpack_items
from loopwarden.dialects.handover import marks_of
from loopwarden.gateway.request import Request
from loopwarden.supervision import slots, steering
from loopwarden.supervision.records import Remedy
from loopwarden.supervision.refusals import REASONING_FORMS, Kind, Suspect, Try
from loopwarden.trajectory.edits import Form, Handed
from loopwarden.watchers.base import Action


def record_of(handed: Request, reply: Json) -> Handed:
    """What is remembered of a reply of the stronger model's."""
    dialect, handover = handed.dialect, handed.dialect.handover
    said = [item for choice in dialect.said(reply) for item in choice]
    marks = handover.marks(said) | marks_of([reply.get("id")])
    referable = handover.referable(said) if dialect.kept_as(handed.body, "any") else []
    return Handed(
        anchor=handed.anchor,
        model=handed.model,
        upstream=handed.caller.upstream.name,
        marks=tuple(sorted(marks)),
        referable=handed.caller.redacted(pack_items(referable)) if referable else b"",
    )


def is_kept_apart(request: Request, reply: Json) -> bool:
    """Whether a reply is the stronger model's, and a provider's chain is not to go on from it.

    Reasoning cannot be taken out of a chain. A conversation has taken the reply in already.
    """
    marks, records = marks_of([reply.get("id")]), request.opened.records
    is_handed = any(marks.intersection(one.marks) for one in steering.each(records, Handed))
    return is_handed and not request.adds_to_conversation


def may_be_mixed(request: Request) -> bool:
    """Whether two models may have made the history. A remedy is stored before its reply is."""
    return any(
        isinstance(one, Handed) or (isinstance(one, Remedy) and one.action is Action.HAND_OFF)
        for one in request.opened.records.values()
    )


def for_its_model(request: Request, body: Json, forms: Try) -> Json:
    form, dialect = forms.get(slots.REASONING, Form.KEPT), request.dialect
    is_a_list = isinstance(body.get(dialect.history_field), list)
    if form is Form.WITHDRAWN or not (is_a_list and may_be_mixed(request)):
        return body
    replies = list(steering.each(request.opened.records, Handed))
    if referable := [item for one in replies for item in unpack_items(one.referable)]:
        body = dialect.handover.inlined(body, referable)
    if request.is_handed:
        asked = (request.model, request.caller.upstream.name)
        own = {mark for one in replies if (one.model, one.upstream) == asked for mark in one.marks}
        return dialect.handover.prepared(body, own.isdisjoint, form)
    foreign = {mark for one in replies for mark in one.marks}
    return dialect.handover.prepared(body, lambda marks: bool(marks & foreign), form)


def suspect_in(request: Request, forms: Try) -> Suspect | None:
    """All this as an edit that the upstream may refuse. None if the run has had one model."""
    if not may_be_mixed(request):
        return None
    order = tuple(dict.fromkeys((forms.get(slots.REASONING, Form.KEPT), *REASONING_FORMS)))
    return Suspect(slots.REASONING, Kind.REASONING, request.anchor, order, is_new=False)
