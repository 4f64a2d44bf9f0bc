"""Asks again, with a higher output limit, when a call has been cut off."""

from itertools import count

from xxhash import xxh3_64_hexdigest

from loopwarden.dialects.bodies import dump, parse_exactly
from loopwarden.dialects.editing import pack_items
from loopwarden.dialects.splicing import add_usage
from loopwarden.gateway.asking import Asker
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.repairs import Repairs
from loopwarden.gateway.reply.buffered import HoldBack, Proposal
from loopwarden.gateway.reply.writer import Outlet
from loopwarden.supervision.records import RepairKind
from loopwarden.trajectory.edits import Veto


class CutOffs:
    def __init__(self, asker: Asker, repairs: Repairs) -> None:
        self._asker = asker
        self._repairs = repairs

    async def ask(
        self, exchange: Exchange, outlet: Outlet, body: bytes, hold_back: HoldBack
    ) -> Proposal:
        """The first reply with no call cut off, or else the last that the upstream would give."""
        dialect, settings = exchange.dialect, exchange.policy.repairing
        proposal = await self._asker.ask(exchange, outlet, body, hold_back)
        # A conversation has taken in the input and the broken call, and cannot give them back.
        if not settings.cut_off_cap or exchange.adds_to_conversation:
            return proposal
        tries = count()
        while proposal.ok and dialect.cuts_off_a_call(proposal.reply):
            request = parse_exactly(body)
            limit = dialect.limit_of(request, proposal.reply)
            if (higher := settings.raised(limit)) is None:
                break
            reason = f"A call was cut off at {limit} tokens. The next limit is {higher}."
            self._repairs.record(exchange, RepairKind.CUT_OFF, reason, f"{exchange.at}:{limit}")
            if not exchange.enforced:
                break
            body, spent = dump(dialect.with_limit(request, higher)), exchange.spent
            exchange.spent = add_usage(spent, proposal.usage)
            again = await self._asker.ask(exchange, outlet, body, hold_back)
            if not again.ok:  # The cap may be more than this model allows.
                exchange.spent = spent
                break
            await self._take_back(exchange, proposal, next(tries))
            proposal = again
        return proposal

    async def _take_back(self, exchange: Exchange, proposal: Proposal, number: int) -> None:
        """The client keeps what it was shown, but the next reply was not made or signed with it."""
        dialect, anchor = exchange.dialect, exchange.anchor
        said = dialect.said(dialect.assemble(proposal.events[: proposal.shown]))
        if not (proposal.shown and said):
            return
        shown = exchange.caller.redacted(pack_items(said[0]))
        # Slots sort as their replies were shown: this one before that of the veto that may follow.
        slot = f"veto:{anchor.link:x}:{exchange.vetoes:02}-{number:02}-{xxh3_64_hexdigest(shown)}"
        await self._repairs.keep(exchange, {slot: Veto(anchor, b"", shown, dialect.name)})
