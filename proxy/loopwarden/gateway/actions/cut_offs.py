"""Asks again, with a higher output limit, when a call has been cut off."""

from itertools import count

from xxhash import xxh3_64_hexdigest

from loopwarden.dialects.bodies import dump, parse_exactly
from loopwarden.dialects.editing import pack_items
from loopwarden.gateway.actions.forward import Model
from loopwarden.gateway.outgoing import outgoing
from loopwarden.gateway.reply.buffered import HoldBack, Proposal
from loopwarden.gateway.reply.writer import Writer
from loopwarden.gateway.request import Request
from loopwarden.supervision import calls, slots
from loopwarden.supervision.records import RepairKind
from loopwarden.supervision.situation import Situation
from loopwarden.trajectory.edits import Veto


async def ask_until_whole(
    model: Model,
    request: Request,
    situation: Situation,
    writer: Writer,
    body: bytes,
    hold_back: HoldBack,
) -> Proposal:
    """The first reply with no call cut off, or else the last that the upstream would give."""
    dialect, policy, journal = request.dialect, situation.policy, model.record.journal
    proposal = await model.ask(request, policy, writer, body, hold_back)
    # A conversation has taken in the input and the broken call, and cannot give them back.
    if not policy.repairing.cut_off_cap or request.adds_to_conversation:
        return proposal
    for number in count():
        if not (proposal.ok and dialect.cuts_off_a_call(proposal.reply)):
            break
        may_be_revised = not (number or request.is_handed)  # By the net.
        sent = parse_exactly(outgoing(request) if may_be_revised else body)
        limit = dialect.limit_of(sent, proposal.reply)
        if (higher := policy.repairing.raised(limit)) is None:
            break
        reason = f"A call was cut off at {limit} tokens. The next limit is {higher}."
        journal.repaired(request, RepairKind.CUT_OFF, reason, f"{request.at}:{limit}")
        if not request.enforced:
            break
        body, hidden = dump(dialect.with_limit(sent, higher)), writer.hidden_usage
        writer.add_hidden_usage(proposal.reply)
        again = await model.ask(request, policy, writer, body, hold_back, as_it_is=True)
        if not again.ok:  # The cap may be more than this model allows.
            writer.hidden_usage = hidden
            break
        # The client keeps what it was shown, but the next reply was not made or signed with it.
        said = dialect.said(dialect.assemble(proposal.events[: proposal.shown]))
        if proposal.shown and said:
            shown, vetoes = (
                request.caller.redacted(pack_items(said[0])),
                calls.vetoes_so_far(situation),
            )
            slot = slots.cut_off(request.anchor, vetoes, number, xxh3_64_hexdigest(shown))
            await journal.keep(request, slot, Veto(request.anchor, b"", shown, dialect.name))
        proposal = again
    return proposal
