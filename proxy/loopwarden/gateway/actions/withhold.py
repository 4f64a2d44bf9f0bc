"""Asks the model while a call may be withheld, and gives way where that would harm the run."""

from dataclasses import dataclass

from loopwarden.dialects.bodies import Json
from loopwarden.dialects.hiding import is_signed
from loopwarden.gateway.actions.cut_offs import ask_until_whole
from loopwarden.gateway.actions.forward import Model
from loopwarden.gateway.outgoing import narrowed_choice, outgoing
from loopwarden.gateway.recording.recorder import Recorder
from loopwarden.gateway.reply.buffered import HoldBack, Proposal
from loopwarden.gateway.reply.writer import Writer
from loopwarden.gateway.request import Request
from loopwarden.supervision import refusals, slots
from loopwarden.supervision.refusals import Kind, Suspect
from loopwarden.supervision.situation import Situation
from loopwarden.supervision.verdict import Refusal, Verdict
from loopwarden.trajectory.edits import Form
from loopwarden.watchers.base import Action


async def ask(
    model: Model, request: Request, situation: Situation, writer: Writer, body: bytes
) -> Proposal:
    """A reply that the next request can hold, although that request has all its tools again."""
    narrowing = narrowed_choice(request)
    if narrowing and Form.REMOVED in narrowing.forms:
        asking = ask_until_whole(model, request, situation, writer, body, HoldBack.EVERYTHING)
        proposal = await writer.keeping_alive(asking)
        if not await put_back_if_signed(model.record, request, proposal):
            return proposal
        writer.add_hidden_usage(proposal.reply)
        body = outgoing(request)
    may_veto = request.enforced and situation.policy.reads_calls
    hold_back = HoldBack.CALLS if may_veto or request.remedy(Action.WITHHOLD) else HoldBack.ENDING
    return await ask_until_whole(model, request, situation, writer, body, hold_back)


async def put_back_if_signed(record: Recorder, request: Request, proposal: Proposal) -> bool:
    """Whether a reply was signed without the tool, so that the model must be asked again."""
    narrowing = narrowed_choice(request)
    if not (narrowing and narrowing.forms[0] is Form.REMOVED and is_signed(proposal.raw)):
        return False
    reason = "The tool was put back, since the model's reasoning is signed with its tools."
    await _withdraw(record, request, narrowing, reason)
    return True


@dataclass(frozen=True, slots=True)
class Advised:
    """A reply that was vetoed only as advice, and how things stood before that."""

    request: Request
    proposal: Proposal
    slot: str
    earlier_text: str
    hidden_usage: Json
    streams_begun: int

    def can_be_taken_back(self, writer: Writer) -> bool:
        """Not once another reply has begun to show, or a conversation may have the veto."""
        is_latest = writer.splicer.streams_begun == self.streams_begun
        return is_latest and not self.request.adds_to_conversation

    async def take_back(self, record: Recorder, writer: Writer) -> tuple[Request, Proposal]:
        """Goes back to that reply, since the model could not be asked for another."""
        veto = Suspect(self.slot, Kind.VETO, self.request.anchor, ())
        reason = "The withheld call was let through, since the upstream gave no other reply."
        await _withdraw(record, self.request, veto, reason)
        writer.earlier_text, writer.hidden_usage = self.earlier_text, self.hidden_usage
        return self.request, self.proposal


def advised(
    request: Request, proposal: Proposal, refusal: Refusal, writer: Writer
) -> Advised | None:
    if not refusal.is_advice:
        return None
    slot = slots.veto(request.anchor, refusal.earlier, request.dialect.name)
    begun = writer.splicer.streams_begun
    return Advised(request, proposal, slot, writer.earlier_text, writer.hidden_usage, begun)


async def _withdraw(record: Recorder, request: Request, edit: Suspect, reason: str) -> None:
    made = refusals.revision(request.opened.records, edit, Form.WITHDRAWN, reason)
    await record.journal.commit(request, Verdict(writes=made))
