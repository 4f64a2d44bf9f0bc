"""Notes the replies that may be summaries, so that the next lap can be joined to its run."""

from contextlib import suppress

from loopwarden.dialects import compaction
from loopwarden.dialects.bodies import Json, Unreadable
from loopwarden.gateway.request import Request
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision.policy import Mode
from loopwarden.supervision.summaries import phrases_of, sketch
from loopwarden.trajectory.prompts import Author


class Summaries:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    async def consider(self, request: Request, reply: Json) -> None:
        """Takes a reply that has been read whole, or that we have made."""
        if may_summarise(request):
            await self.note(request, reply, request.raw)

    async def note(self, request: Request, reply: Json, sent: bytes) -> None:
        """Sketches a reply that is about to end. The quotation may reach another replica."""
        with suppress(Unreadable):
            self._sketch(request, reply, sent)
        await self._ledger.flush_for_replicas(request.opened)

    def _sketch(self, request: Request, reply: Json, sent: bytes) -> None:
        dialect, opened = request.dialect, request.opened
        text = compaction.compaction_in(dialect, reply)
        was_prompted = not text and _ends_in_prompt(request)
        if was_prompted:
            text = next((said.text for said in dialect.replies(reply) if not said.calls), "")
        if not text or opened.run.length != request.at:
            return
        given = phrases_of(compaction.quotable(dialect, sent, first_reply=True))
        if summary := sketch(text, given, opened.run.quoted):
            self._ledger.reindex(opened, summary=summary, summary_was_prompted=was_prompted)


def may_be_summary(request: Request, raw: bytes) -> bool:
    """Whether a reply holds a compaction, or answers a prompt with no call."""
    if compaction.MARKER in raw:
        return True
    return request.dialect.call_marker not in raw and _ends_in_prompt(request)


def may_summarise(request: Request) -> bool:
    if request.caller.policy.mode is Mode.OFF:
        return False
    return compaction.may_compact(request.body) or _ends_in_prompt(request)


def _ends_in_prompt(request: Request) -> bool:
    """Whether the client may be asking for a summary of its agent's work."""
    entries = request.history.entries
    if entries[-1].author in (None, Author.TOOL):
        return False
    return any(entry.attempts for entry in entries)
