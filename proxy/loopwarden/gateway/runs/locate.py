"""Reads a request, and finds its place in a run."""

import asyncio
import time
from functools import cache

from aiohttp import web
from cachetools import LRUCache

from loopwarden.dialects.bodies import Unreadable, parse
from loopwarden.dialects.compaction import quotable
from loopwarden.dialects.reader import Reader
from loopwarden.dialects.routes import Endpoint
from loopwarden.dialects.sizes import SLICE_MESSAGES, check_marks
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.inbound.auth import Caller
from loopwarden.gateway.inbound.body import paced
from loopwarden.gateway.runs.provider_history import NOT_IN_REQUEST, Chaining
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.tracking import Arrival, track
from loopwarden.supervision.policy import Mode
from loopwarden.supervision.summaries import phrases_of
from loopwarden.trajectory.history import extend
from loopwarden.trajectory.messages import Prompt
from loopwarden.trajectory.text import excerpt
from loopwarden.trajectory.transcript import passages

LONGEST_RUN_NAME = 256
ACCEPTED_KEYS = 10_000


class Placer:
    def __init__(self, ledger: Ledger, chaining: Chaining) -> None:
        self._ledger = ledger
        self._chaining = chaining
        self._reader = Reader()
        self._accepted: LRUCache[str, bool] = LRUCache(ACCEPTED_KEYS)

    async def place(
        self,
        request: web.BaseRequest,
        caller: Caller,
        endpoint: Endpoint,
        raw: bytes,
        arrived: float,
    ) -> Exchange:
        """Raises `Unreadable`, and `NotStored` for an id that cannot be used."""
        dialect, link = endpoint.dialect, None
        if caller.upstream.has_key and dialect.keeps_history:
            check_marks(raw)
            await self._chaining.check_owner(caller, dialect.references(parse(raw)))
        reading = self._reader.reading(caller.key, caller.policy.tuning)
        body, history, messages = await paced(self._reader.read(dialect, raw, reading))
        if dialect.parent(body):
            raw, history, messages, link = await self._chaining.rebuild(
                caller, dialect, raw, body, reading
            )
        if not (history.entries or history.link):
            raise Unreadable("the body holds no conversation")
        if not history.entries:  # Some agents open with their instructions alone.
            history = extend(history, [Prompt(NOT_IN_REQUEST, "")], reading)
        name = request.headers.get("x-loopwarden-run", "")
        compacts = endpoint.compacts or (endpoint.is_step and dialect.only_compacts(body))
        arrival = Arrival(
            caller.owner,
            caller.name,
            history,
            cache(lambda first_reply: phrases_of(quotable(dialect, raw, first_reply=first_reply))),
            time.time(),
            arrived,
            name=name and excerpt(name, LONGEST_RUN_NAME, caller.key),
            retry=request.headers.get("x-stainless-retry-count", "0") != "0",
            is_step=endpoint.is_step or compacts,
            compacts=compacts,
        )
        position = await track(self._ledger, arrival)
        opened = position.opened
        if arrival.is_step and caller.policy.mode is not Mode.OFF:
            opened.accepted = opened.accepted or caller.listed or caller.owner in self._accepted
            if position.gained and (limit := self._ledger.transcripts.limit):
                texts = []
                for text in passages(history, messages, position.gained, limit, caller.key):
                    texts.append(text)
                    if len(texts) % SLICE_MESSAGES == 0:
                        await asyncio.sleep(0)
                opened.add_passages(texts, position.at)
        self._ledger.touch(opened)
        is_step = endpoint.is_step and not compacts
        return Exchange(
            request, caller, dialect, raw, body, history, reading, position, link, is_step, compacts
        )

    async def accept(self, exchange: Exchange) -> None:
        """An upstream has taken the key, so its run may be stored. Anyone can make a key up."""
        opened = exchange.position.opened
        if exchange.caller.policy.mode is Mode.OFF and not exchange.caller.upstream.has_key:
            return
        is_news = not opened.accepted
        if is_news:
            opened.accepted = self._accepted[exchange.caller.owner] = True
            self._ledger.touch(opened)
        if is_news and exchange.edits:
            await self._ledger.try_to_save(opened)
        elif exchange.streamed:  # A whole reply is shared once, with its spend, before it is sent.
            await self._ledger.flush_for_replicas(opened)
