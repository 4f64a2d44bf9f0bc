"""Asks the stronger model in place of the run's own, which answers whenever that cannot be done."""

from dataclasses import replace

from loopwarden.dialects.errors import UpstreamUnreachable
from loopwarden.gateway.actions.cut_offs import ask_until_whole
from loopwarden.gateway.actions.forward import Model
from loopwarden.gateway.outgoing import outgoing
from loopwarden.gateway.recording.recorder import Recorder
from loopwarden.gateway.reply.buffered import HoldBack, Proposal
from loopwarden.gateway.reply.writer import Writer
from loopwarden.gateway.request import Request
from loopwarden.supervision import refusals, slots
from loopwarden.supervision.refusals import Kind, Suspect
from loopwarden.supervision.situation import Situation
from loopwarden.supervision.verdict import Verdict
from loopwarden.trajectory.edits import Form
from loopwarden.watchers.base import Action


async def ask(
    model: Model, request: Request, situation: Situation, writer: Writer
) -> Proposal | None:
    """The stronger model's reply. None if the run's own model is to answer."""
    remedy = request.hand_off
    if remedy is None:
        return None
    if remedy.upstream not in ("", request.caller.upstream.name):
        await _withdraw(model.record, request, "The model is on another upstream.")
        return None
    handed = replace(request, body={**request.body, "model": remedy.model}, is_handed=True)
    try:
        proposal = await ask_until_whole(
            model, handed, situation, writer, outgoing(handed), HoldBack.EVERYTHING
        )
    except UpstreamUnreachable as error:
        obstacle = str(error)
    else:
        if proposal.ok and proposal.readable and proposal.complete:
            return proposal
        obstacle = f"The upstream answered with status {proposal.status}."
    await _withdraw(model.record, request, obstacle)
    return None


async def _withdraw(record: Recorder, request: Request, obstacle: str) -> None:
    slot = slots.remedy(request.anchor, Action.HAND_OFF)
    edit = Suspect(slot, Kind.HAND_OFF, request.anchor, ())
    reason = f"The hand-off was not made, and the run's own model was asked. {obstacle}"
    made = refusals.revision(request.opened.records, edit, Form.WITHDRAWN, reason)
    await record.journal.commit(request, Verdict(writes=made))
