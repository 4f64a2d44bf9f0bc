"""Notes the replies that may be summaries, so that the next lap can be joined to its run."""

from contextlib import suppress

from aiohttp import web
from msgspec.structs import replace

from loopwarden.dialects import compaction
from loopwarden.dialects.bodies import Json, Unreadable
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.reply.relay import read_whole, relay, whole_reply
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

    def tap(self, exchange: Exchange) -> "Tap | None":
        """What listens to a relayed reply, if that could be a summary."""
        return Tap(self, exchange) if _may_summarise(exchange) else None

    async def relay_compaction(self, exchange: Exchange) -> web.StreamResponse:
        """Passes on a request that asks the provider for nothing but a compaction."""
        tap = Tap(self, exchange)
        with await exchange.caller.upstream.send(exchange.request, exchange.prepared) as answer:
            if answer.ok and not answer.is_stream:
                whole = await read_whole(answer)
                await tap.read(whole)
                return whole_reply(answer, whole, {})
            return await relay(exchange.request, answer, {}, tap=tap.add if answer.ok else None)

    async def consider(self, exchange: Exchange, reply: Json) -> None:
        """Takes a reply that has been read whole, or that we have made."""
        if _may_summarise(exchange):
            await self.note(exchange, reply, exchange.raw)

    async def note(self, exchange: Exchange, reply: Json, request: bytes) -> None:
        """Sketches a reply that is about to end. The quotation may reach another replica."""
        with suppress(Unreadable):
            self._sketch(exchange, reply, request)
        await self._ledger.flush_for_replicas(exchange.position.opened)

    def _sketch(self, exchange: Exchange, reply: Json, request: bytes) -> None:
        dialect, opened = exchange.dialect, exchange.position.opened
        text = compaction.compaction_in(dialect, reply)
        was_prompted = not text and _ends_in_prompt(exchange)
        if was_prompted:
            text = next((said.text for said in dialect.replies(reply) if not said.calls), "")
        if not text or opened.run.length != exchange.at:
            return
        given = phrases_of(compaction.quotable(dialect, request, first_reply=True))
        if summary := sketch(text, given, opened.run.quoted):
            run = replace(opened.run, summary=summary, summary_was_prompted=was_prompted)
            self._ledger.cache.put(opened, run)
            self._ledger.touch(opened)


class Tap:
    """Keeps a reply's bytes, and decodes them only if they make no call or hold a compaction."""

    def __init__(self, summaries: Summaries, exchange: Exchange) -> None:
        self._summaries = summaries
        self._exchange = exchange
        self._is_prompted = _ends_in_prompt(exchange)
        self._request = exchange.raw
        self._reply = bytearray()
        self._readings = 0

    async def add(self, chunk: bytes) -> None:
        """Takes a stream's next chunk, before the client has it."""
        if len(self._reply) > LARGEST_REPLY:
            return
        self._reply += chunk
        endings = self._exchange.dialect.stream_endings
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
        dialect = self._exchange.dialect
        if compaction.MARKER in raw or (self._is_prompted and dialect.call_marker not in raw):
            with suppress(Unreadable):
                reply = compaction.reply_in(dialect, raw)
                await self._summaries.note(self._exchange, reply, self._request)


def _may_summarise(exchange: Exchange) -> bool:
    if exchange.caller.policy.mode is Mode.OFF:
        return False
    return compaction.may_compact(exchange.body) or _ends_in_prompt(exchange)


def _ends_in_prompt(exchange: Exchange) -> bool:
    """Whether the client may be asking for a summary of its agent's work."""
    entries = exchange.history.entries
    if entries[-1].author in (None, Author.TOOL):
        return False
    return any(entry.attempts for entry in entries)
