"""Everything that is written down about a request, in one place."""

from loopwarden.gateway.recording.endings import Endings
from loopwarden.gateway.recording.journal import Journal
from loopwarden.gateway.recording.links import Links
from loopwarden.gateway.recording.proofs import Proofs
from loopwarden.gateway.recording.spend import Accountant
from loopwarden.gateway.recording.summaries import Summaries
from loopwarden.gateway.reply.buffered import Proposal
from loopwarden.gateway.request import Request
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision.situation import Situation
from loopwarden.telemetry.metrics import Metrics


class Recorder:
    def __init__(self, ledger: Ledger, metrics: Metrics) -> None:
        self.journal = Journal(ledger, metrics)
        self.spend = Accountant(ledger, metrics)
        self.summaries = Summaries(ledger)
        self.proofs = Proofs(ledger)
        self.endings = Endings(ledger)
        self.links = Links(ledger)

    async def delivering(
        self, request: Request, situation: Situation, proposal: Proposal, shown_id: str
    ) -> None:
        """Records a reply before it ends, since the next request may come at once."""
        self.proofs.of_reply(request, proposal.reply, shown_id)
        await self.summaries.consider(request, proposal.reply)
        choices = request.dialect.replies(proposal.reply)
        if proposal.complete and choices and not any(said.calls for said in choices):
            self.journal.answered(request, situation)
            self.endings.answer(request, proposal.reply)
        await self.links.of_reply(request, proposal.reply, shown_id)
