"""Notes the replies that may be summaries, so that the next lap can be joined to its run."""

from contextlib import suppress

from msgspec.structs import replace

from loopwarden.dialects import compaction
from loopwarden.dialects.bodies import Json, Unreadable
from loopwarden.gateway.request import Request
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision.policy import Mode
from loopwarden.supervision.summaries import phrases_of, sketch
from loopwarden.trajectory.prompts import Author

LARGEST_REPLY = 8 << 20
"""Of a reply that is kept while it is relayed, in case it is a summary."""

MOST_READINGS = 3
"""A stream is read when it seems to end, and a model's own text can look like an ending."""


class Summaries:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def tap(self, request: Request) -> "Tap | None":
        """What listens to a relayed reply, if that could be a summary."""
        return Tap(self, request) if _may_summarise(request) else None

    async def consider(self, request: Request, reply: Json) -> None:
        """Takes a reply that has been read whole, or that we have made."""
        if _may_summarise(request):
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
            run = replace(opened.run, summary=summary, summary_was_prompted=was_prompted)
            self._ledger.cache.put(opened, run)
            self._ledger.touch(opened)


class Tap:
    """Keeps a reply's bytes, and decodes them only if they make no call or hold a compaction."""

    def __init__(self, summaries: Summaries, request: Request) -> None:
        self._summaries = summaries
        self._request = request
        self._is_prompted = _ends_in_prompt(request)
        self._sent = request.raw
        self._reply = bytearray()
        self._readings = 0

    async def add(self, chunk: bytes) -> None:
        """Takes a stream's next chunk, before the client has it."""
        if len(self._reply) > LARGEST_REPLY:
            return
        self._reply += chunk
        endings = self._request.dialect.stream_endings
        seems_over = any(one in self._reply[1 - len(one) - len(chunk) :] for one in endings)
        if seems_over and self._readings < MOST_READINGS:
            self._readings += 1
            await self.read(bytes(self._reply))

    async def finish(self) -> None:
        """Reads a stream that has ended, if it could not be told when it was about to."""
        if self._readings in (0, MOST_READINGS):
            await self.read(bytes(self._reply))

    async def read(self, raw: bytes) -> None:
        """Takes a whole reply."""
        dialect = self._request.dialect
        if compaction.MARKER in raw or (self._is_prompted and dialect.call_marker not in raw):
            with suppress(Unreadable):
                reply = compaction.reply_in(dialect, raw)
                await self._summaries.note(self._request, reply, self._sent)


def _may_summarise(request: Request) -> bool:
    if request.caller.policy.mode is Mode.OFF:
        return False
    return compaction.may_compact(request.body) or _ends_in_prompt(request)


def _ends_in_prompt(request: Request) -> bool:
    """Whether the client may be asking for a summary of its agent's work."""
    entries = request.history.entries
    if entries[-1].author in (None, Author.TOOL):
        return False
    return any(entry.attempts for entry in entries)
