"""Everything that is written down about a request, in one place."""

from contextlib import suppress

from loopwarden.dialects import compaction
from loopwarden.dialects.bodies import Json, Unreadable
from loopwarden.gateway.recording.background import Background
from loopwarden.gateway.recording.endings import Endings
from loopwarden.gateway.recording.journal import Journal
from loopwarden.gateway.recording.links import Links
from loopwarden.gateway.recording.observer import Observer
from loopwarden.gateway.recording.proofs import Proofs
from loopwarden.gateway.recording.spend import Accountant
from loopwarden.gateway.recording.summaries import Summaries, may_be_summary, may_summarise
from loopwarden.gateway.recording.tap import Tap
from loopwarden.gateway.reply.buffered import Proposal
from loopwarden.gateway.reply.writer import Writer
from loopwarden.gateway.request import Request
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision.episodes import is_stalled
from loopwarden.supervision.situation import Situation
from loopwarden.telemetry.metrics import Metrics


class Recorder:
    def __init__(self, ledger: Ledger, metrics: Metrics) -> None:
        self.observers: list[Observer] = []
        self.journal = Journal(ledger, metrics, self.observers)
        self.spend = Accountant(ledger, metrics, self.observers)
        self.background = Background(ledger, self.spend)
        self.summaries = Summaries(ledger)
        self.proofs = Proofs(ledger)
        self.endings = Endings(ledger)
        self.links = Links(ledger)

    def tap(self, request: Request) -> Tap | None:
        """Listens to a reply that may be a summary, or whose run is stalled or has look-alikes."""
        opened, dialect = request.opened, request.dialect
        is_in_doubt = opened.run.is_at_opening or opened.has_twins or bool(opened.records)
        is_in_doubt &= request.is_step and not opened.run.name
        is_wanted = is_in_doubt or any(one.reads_replies for one in self.observers)
        is_wanted |= request.is_step and is_stalled(opened.records)
        summarises = request.compacts or may_summarise(request)
        if not (is_wanted or summarises):
            return None
        sent, request = request.raw if summarises else b"", request.without_body()

        async def read(raw: bytes) -> Json | None:
            is_summary = summarises and may_be_summary(request, raw)
            if not (is_wanted or is_summary):
                return None
            reply = None
            with suppress(Unreadable):
                reply = compaction.reply_in(dialect, raw)
                if is_in_doubt or is_summary:
                    self.journal.gave(request, reply)
                else:  # Being observed must not change how a run is recognised.
                    self.journal.show_reply(request, reply)
                if is_summary:
                    await self.summaries.note(request, reply, sent)
            if request.streamed:  # A whole reply is flushed once, with its spend.
                await self.journal.flush_for_replicas(request)
            return reply

        return Tap(dialect.stream_endings, read)

    async def delivering(
        self, request: Request, situation: Situation, proposal: Proposal, writer: Writer
    ) -> None:
        """Records a reply before it ends, since the next request may come at once."""
        self.proofs.of_reply(request, proposal.reply, writer.splicer.shown_id)
        if proposal.complete:
            self.journal.gave(request, proposal.reply, writer.earlier_text)
            self.journal.judge_stall(request, situation, proposal.reply)
        await self.summaries.consider(request, proposal.reply)
        choices = request.dialect.replies(proposal.reply)
        if proposal.complete and choices and not any(said.calls for said in choices):
            self.journal.answered(request, situation)
            self.endings.answer(request, proposal.reply)
        await self.links.of_reply(request, proposal.reply, writer.splicer.shown_id)
        if request.streamed:
            await self.journal.flush_for_replicas(request)
