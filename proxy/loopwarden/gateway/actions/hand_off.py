"""Asks the stronger model in place of the run's own, which answers whenever that cannot be done."""

from collections.abc import Iterator
from dataclasses import replace

from multidict import CIMultiDict

from loopwarden.dialects.bodies import dump, parse, parse_exactly
from loopwarden.dialects.errors import UpstreamUnreachable
from loopwarden.gateway import reasoning
from loopwarden.gateway.actions.cut_offs import ask_until_whole
from loopwarden.gateway.actions.forward import Model
from loopwarden.gateway.actions.net import is_about_content
from loopwarden.gateway.actions.stronger import Obstacle, copy_for
from loopwarden.gateway.outgoing import outgoing, suspects_in
from loopwarden.gateway.recording.recorder import Recorder
from loopwarden.gateway.reply.buffered import HoldBack, Proposal
from loopwarden.gateway.reply.writer import Writer
from loopwarden.gateway.request import Request
from loopwarden.supervision import refusals, slots
from loopwarden.supervision.refusals import EDIT_REFUSALS, REASONING_FORMS, Kind, Suspect, Try
from loopwarden.supervision.situation import Situation
from loopwarden.supervision.verdict import Verdict
from loopwarden.trajectory.edits import Form
from loopwarden.watchers.base import Action


async def ask(
    model: Model, request: Request, situation: Situation, writer: Writer
) -> Proposal | None:
    """The stronger model's reply. None if the run's own model is to answer."""
    remedy, record = request.hand_off, model.record
    if remedy is None:
        return None
    try:
        handed = copy_for(request, remedy)
        _check_price(record, handed, situation)
        is_elsewhere = handed.caller.upstream is not request.caller.upstream
        tries = _tries(handed, is_elsewhere)
        asking = _ask_until_accepted(model, handed, situation, writer, tries)
        proposal = await writer.keeping_alive(asking)
        if fault := _fault_of(request, proposal, is_elsewhere):
            writer.add_hidden_usage(proposal.reply)
            raise Obstacle(fault)
    except (Obstacle, UpstreamUnreachable) as error:
        await _withdraw(record, request, str(error))
        return None
    if is_elsewhere:  # Its other headers are about an account that is not the client's.
        kind = "text/event-stream" if request.streamed else "application/json"
        proposal.headers = CIMultiDict({"Content-Type": kind})
    else:
        await record.journal.accepted(request)
    made = reasoning.record_of(handed, proposal.reply)
    await record.journal.keep(request, slots.handed(made), made)
    return proposal


def _check_price(record: Recorder, handed: Request, situation: Situation) -> None:
    upstream = handed.caller.upstream.settings
    is_priced = upstream.states_cost or record.spend.prices.of(handed.model, upstream)
    has_budget = any(meter.endswith(".usd") for meter in situation.policy.metered)
    if not is_priced and (has_budget or situation.readings.ceiling):
        raise Obstacle("The stronger model has no price, so a budget in dollars cannot count it.")


def _tries(handed: Request, is_elsewhere: bool) -> Iterator[Try]:
    """None of them lasts, since the run's own model has to find its edits as it has seen them."""
    yield {slots.REASONING: Form.KEPT}
    yield {slots.REASONING: Form.FITTED}
    suspects = suspects_in(handed, outgoing(handed))
    nudges = [one for one in suspects if one.kind is Kind.NUDGE and Form.RESULT in one.forms]
    in_results = {one.slot: Form.RESULT for one in nudges}
    for form in REASONING_FORMS:
        # The history as it came may have ids, which would be looked up in another account.
        if not (is_elsewhere and form is Form.WITHDRAWN):
            yield {**in_results, slots.REASONING: form}


async def _ask_until_accepted(
    model: Model, handed: Request, situation: Situation, writer: Writer, tries: Iterator[Try]
) -> Proposal:
    """The reply to the first form that is not refused, or else the last refusal."""
    refused: set[int] = set()
    for changes in tries:
        while hash(body := outgoing(handed, changes)) not in refused:
            proposal = await ask_until_whole(
                model, handed, situation, writer, body, HoldBack.EVERYTHING
            )
            if proposal.status not in EDIT_REFUSALS or is_about_content(proposal.raw):
                return proposal
            refused.add(hash(body))
            given = parse_exactly(handed.raw)
            fewer = handed.dialect.handover.without_refused(given, proposal.raw)
            handed = handed if fewer == given else replace(handed, raw=dump(fewer))
    return proposal


def _fault_of(request: Request, proposal: Proposal, is_elsewhere: bool) -> str:
    """Why a reply is of no use, if it is not. An error's own words may quote an upstream's key."""
    dialect, reply = request.dialect, proposal.reply
    if not proposal.ok:
        return f"The upstream answered with status {proposal.status}."
    is_as_asked = (proposal.whole is None) == request.streamed
    if not (proposal.readable and proposal.complete and is_as_asked) or _has_error(proposal):
        return "The stronger model's reply broke off, or cannot be read."
    if request.adds_to_conversation:  # The provider has taken it in, and goes on from it.
        return ""
    if dialect.handover.declines(reply):
        return "The stronger model declined to answer."
    if not any(one.calls or one.text.strip() for one in dialect.offered(reply)):
        return "The stronger model's reply was empty."
    if dialect.handover.may_break_client(parse(request.raw), reply):
        return "The stronger model's reply has a form that the client may not be able to read."
    if is_elsewhere and not all(map(dialect.handover.is_portable, dialect.said(reply))):
        return "The stronger model used a tool that only its own provider can go on from."
    return ""


def _has_error(proposal: Proposal) -> bool:
    """Gateways send an error with status 200, and any stream may end in one."""
    parts = (proposal.reply, *(event.data() for event in proposal.events[-2:]))
    return any(part.get("error") or part.get("type") == "error" for part in parts)


async def _withdraw(record: Recorder, request: Request, obstacle: str) -> None:
    slot = slots.remedy(request.anchor, Action.HAND_OFF)
    edit = Suspect(slot, Kind.HAND_OFF, request.anchor, ())
    reason = f"The hand-off was not made, and the run's own model was asked. {obstacle}"
    made = refusals.revision(request.opened.records, edit, Form.WITHDRAWN, reason)
    await record.journal.commit(request, Verdict(writes=made))
