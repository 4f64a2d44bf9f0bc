"""Keeps a reply from the client, and tells the model why."""

from dataclasses import replace

from loopwarden.dialects.bodies import as_text
from loopwarden.dialects.editing import pack_items
from loopwarden.gateway import reasoning
from loopwarden.gateway.outgoing import outgoing_body
from loopwarden.gateway.recording.recorder import Recorder
from loopwarden.gateway.reply.buffered import Proposal
from loopwarden.gateway.reply.writer import Writer
from loopwarden.gateway.request import Request
from loopwarden.supervision import slots
from loopwarden.supervision.verdict import Refusal
from loopwarden.trajectory.edits import Veto


async def veto(
    record: Recorder, request: Request, proposal: Proposal, refusal: Refusal, writer: Writer
) -> Request:
    """Records the hidden exchange as an edit. Returns the request with which to go on."""
    dialect, redacted, choice = request.dialect, request.caller.redacted, refusal.choice
    said = dialect.said(proposal.reply)[choice]
    calls = dialect.offered(proposal.reply)[choice].calls
    results = dialect.results(list(zip(calls, refusal.results, strict=True)), said)
    sent = outgoing_body(request)
    if container := dialect.container_of(proposal.reply):
        sent = dialect.in_container(sent, container)
    if dialect.parent(sent) and not reasoning.is_kept_apart(request, proposal.reply):
        parent = dialect.kept_as(sent, as_text(proposal.reply.get("id")))
        follow_up = dialect.chained(sent, parent, results) if parent else None
        request = replace(request, follow_up=follow_up)
    streamed = dialect.assemble(proposal.events[: proposal.shown])
    shown = dialect.said(streamed)
    writer.earlier_text += "".join(one.text for one in dialect.replies(streamed))
    edit = Veto(
        anchor=request.anchor,
        exchange=redacted(pack_items(said + results)),
        shown=redacted(pack_items(shown[choice] if choice < len(shown) else [])),
        dialect=dialect.name,
        container=container,
        is_advice=refusal.is_advice,
    )
    writer.add_hidden_usage(proposal.reply)
    await record.journal.keep(request, slots.veto(edit.anchor, refusal.earlier, dialect.name), edit)
    return await record.links.of_veto(request)
