"""Asks the model for its next action on behalf of a person, and lets nothing run."""

from loopwarden.dialects.errors import ProxyError
from loopwarden.gateway.actions.forward import Model
from loopwarden.gateway.actions.net import GuardRefused
from loopwarden.gateway.actions.withhold import put_back_if_signed
from loopwarden.gateway.outgoing import outgoing
from loopwarden.gateway.reply.buffered import HoldBack, failure_of
from loopwarden.gateway.reply.writer import Writer
from loopwarden.gateway.request import Request
from loopwarden.supervision import slots, steering
from loopwarden.supervision.policy import Policy
from loopwarden.supervision.records import Hold, Preview
from loopwarden.trajectory.transcript import LONGEST_SHOWN, shortened, shown_calls


async def fetch_preview(
    model: Model, request: Request, policy: Policy, writer: Writer, hold: Hold
) -> None:
    """Fetches the preview that a person has asked for, if there is one. It is paid for once."""
    records = request.opened.records
    slot = steering.preview_slot(records, hold)
    if slot in records or slots.preview_asked(slot) not in records:
        return
    try:
        preview = await _preview(model, request, policy, writer)
    except GuardRefused:
        preview = Preview(error="The upstream refuses the request with this edit.")
    except ProxyError as error:
        preview = Preview(error=str(error))
    await model.record.journal.keep(request, slot, preview)


async def _preview(model: Model, request: Request, policy: Policy, writer: Writer) -> Preview:
    if request.adds_to_conversation:
        return Preview(error="A preview would be added to the provider's conversation.")
    proposal = await model.ask(request, policy, writer, outgoing(request), HoldBack.EVERYTHING)
    if await put_back_if_signed(model.record, request, proposal):
        return await _preview(model, request, policy, writer)
    if not proposal.ok:
        return Preview(error=failure_of(request, proposal))
    said, key = next(iter(request.dialect.offered(proposal.reply)), None), request.caller.key
    if not (said and proposal.readable and proposal.complete):
        return Preview(error="The upstream's reply cannot be read.")
    text = shortened(said.text, LONGEST_SHOWN, key)
    return Preview(proposal.stored(request.dialect, key), text, shown_calls(said.calls, key))
