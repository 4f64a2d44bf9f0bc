"""Reads a request, and finds its place in a run."""

import asyncio
import time
import traceback
from collections.abc import Callable, Container
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple, TypeVar

from aiohttp import web

from loopwarden.dialects.base import Dialect
from loopwarden.dialects.bodies import HUGE, Unreadable, parse
from loopwarden.dialects.compaction import quotable
from loopwarden.dialects.errors import NotStored
from loopwarden.dialects.metering import text_size
from loopwarden.dialects.reader import Read, Reader
from loopwarden.dialects.routes import Endpoint
from loopwarden.dialects.sizes import SLICE_MESSAGES, check_size
from loopwarden.gateway.inbound.auth import Caller
from loopwarden.gateway.inbound.body import paced
from loopwarden.gateway.inbound.cohort import Cohort
from loopwarden.gateway.inbound.stored import check_owner
from loopwarden.gateway.request import Request
from loopwarden.gateway.runs.claims import Claims
from loopwarden.gateway.runs.facts import facts_of
from loopwarden.gateway.runs.parents import Parents
from loopwarden.gateway.runs.provider_history import NOT_IN_REQUEST, rebuild
from loopwarden.ledger.chains import Chains
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.tracking import Arrival, track
from loopwarden.supervision.facts import LABELS_HEADER, NO_FACTS
from loopwarden.supervision.matching import Clues
from loopwarden.supervision.policy import Mode
from loopwarden.supervision.runs import Digests
from loopwarden.supervision.summaries import phrases_of
from loopwarden.trajectory.history import Reading, extend
from loopwarden.trajectory.messages import Prompt, is_synthetic
from loopwarden.trajectory.tasks import task_in
from loopwarden.trajectory.text import excerpt, fingerprint
from loopwarden.trajectory.transcript import TASK, Passage, passages, shortened

T = TypeVar("T")

LONGEST_RUN_NAME = 256

_SESSION_IDS = ("session-id", "session_id", "thread-id", "agent-id", "conversation-id")
_SESSION_HEADERS = (*_SESSION_IDS, LABELS_HEADER)


class Incoming(NamedTuple):
    """A request that has been read, and whose run is yet to be found."""

    http: web.BaseRequest
    endpoint: Endpoint
    raw: bytes
    arrived: float
    when_over: ExitStack
    """Is unwound when the request ends, however it ends."""


class Runs:
    def __init__(self, ledger: Ledger, accepted_keys: Container[str], cohort: Cohort) -> None:
        self._cohort = cohort
        self._ledger = ledger
        self._chains = Chains(ledger)
        self._parents = Parents(ledger, self._chains)
        self.claims = Claims(ledger)
        self._reader = Reader()
        self._reading_a_huge_body = asyncio.Lock()
        self._accepted = accepted_keys

    async def locate(self, incoming: Incoming, caller: Caller, may_claim: bool = False) -> Request:
        """Raises `Unreadable`, `NotStored` for an id that cannot be used, and `Claimed`."""
        http, endpoint, raw, arrived, when_over = incoming
        dialect, link = endpoint.dialect, None
        digests = _once(partial(_digests, http, dialect, raw))
        if caller.upstream.has_key and dialect.keeps_history:
            check_size(raw)
            await check_owner(self._chains, caller.owner, dialect.references(parse(raw)))
        reading = self._reader.reading(caller.key, caller.policy.tuning)
        read = await self._read(dialect, raw, reading)
        await self._cohort.keep_step()
        body, history, messages = read.body, read.history, read.messages
        if dialect.parent(body):
            raw, history, messages, link = await rebuild(
                self._chains, caller, dialect, raw, body, reading
            )
        if not (history.entries or history.link):
            raise Unreadable("the body holds no conversation")
        if not history.entries:  # Some agents open with their instructions alone.
            history = extend(history, [Prompt(NOT_IN_REQUEST, "")], reading)
        name = http.headers.get("x-loopwarden-run", "")
        compacts = endpoint.compacts or (endpoint.is_step and dialect.only_compacts(body))
        clues = Clues(
            entries=history.entries,
            now=time.time(),
            digests=digests,
            is_connected=self._ledger.is_connected,
            retry=http.headers.get("x-stainless-retry-count", "0") != "0",
            chain=link.run if link else "",
            references=_once(lambda: set(map(fingerprint, dialect.references(parse(raw))))),
        )
        arrival = Arrival(
            caller.owner,
            caller.name,
            history,
            _once(lambda first_reply: phrases_of(quotable(dialect, raw, first_reply=first_reply))),
            arrived,
            clues,
            name=name and excerpt(name, LONGEST_RUN_NAME, caller.key),
            is_step=endpoint.is_step or compacts,
            compacts=compacts,
        )
        parent = dialect.parent(body)
        arrival.name = self.claims.id_of(caller.owner, arrival.name)
        if may_claim and (history.steps or parent) and (name or link is None):
            await self.claims.check(caller, arrival, raw)
        if link is None and is_synthetic(parent):
            raise NotStored("The reply that this request goes on from is no longer in the ledger.")
        opened, position = await track(self._ledger, arrival)
        if arrival.is_step:
            when_over.enter_context(self._ledger.connection(opened))
            opened.known = self._reader.remember(read, opened.known)
            if history.steps > 1 and not (read.skipped or parent) and position.gained < position.at:
                self._ledger.cache.misses.inc()
            if read.skipped > len(history.entries) - position.gained:  # Another run had those.
                items = dialect.items(parse(raw))
                messages = list(dialect.read(items, 0, len(items)))
        is_first = arrival.is_step and position.gained == position.at
        task = task_in(messages) if is_first else ""
        if arrival.is_step and caller.policy.mode is not Mode.OFF:
            opened.accepted = opened.accepted or caller.listed or caller.owner in self._accepted
            if opened.run.facts == NO_FACTS or opened.run.is_at_opening:
                keeps_text = self._ledger.transcripts.limit > 0
                facts = facts_of(http.headers, body, caller.key, keeps_text)
                self._ledger.update(opened, facts=facts)
            if position.gained and (limit := self._ledger.transcripts.limit):
                if task:
                    opened.passages[TASK] = Passage(shortened(task, limit, caller.key))
                texts = []
                for text in passages(history, messages, position.gained, limit, caller.key):
                    texts.append(text)
                    if len(texts) % SLICE_MESSAGES == 0:
                        await asyncio.sleep(0)
                opened.add_passages(texts, position.at)
        self._ledger.touch(opened)
        request = Request(
            http=http,
            caller=caller,
            dialect=dialect,
            raw=raw,
            body=body,
            streamed=dialect.is_streamed(body),
            history=history,
            reading=reading,
            opened=opened,
            position=position,
            link=link,
            is_step=endpoint.is_step and not compacts,
            compacts=compacts,
            text_size=text_size(raw) if parent else read.text_size,
        )
        if arrival.is_step:
            await self.claims.assign_payer(caller, opened)
        await self._parents.trace(request, task, messages)
        return request

    async def _read(self, dialect: Dialect, raw: bytes, reading: Reading) -> Read:
        work = self._reader.read(dialect, raw, reading)
        if len(raw) <= HUGE:
            return await paced(work)
        async with self._reading_a_huge_body:
            try:
                return await paced(work)
            except Unreadable as error:
                # They hold the parsed body, and would for as long as the request is passed on.
                traceback.clear_frames(error.__traceback__)
                raise


def _digests(http: web.BaseRequest, dialect: Dialect, raw: bytes) -> Digests:
    headers = [(name.lower(), value) for name, value in http.headers.items()]
    sessions = sorted(one for one in headers if one[0].endswith(_SESSION_HEADERS))
    return Digests(*dialect.digests(raw, fingerprint(str(sessions))))


def _once(work: Callable[..., T]) -> Callable[..., T]:
    """For work that only a run in doubt needs. Making a `functools.cache` costs far more."""
    results: dict[tuple[Any, ...], T] = {}

    def cached(*arguments: Any) -> T:
        if arguments not in results:
            results[arguments] = work(*arguments)
        return results[arguments]

    return cached
