"""Counts a background response's usage, which only a later request for that response shows."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from loopwarden.dialects.bodies import Json, as_text
from loopwarden.dialects.metering import Edges
from loopwarden.dialects.routes import DIALECTS
from loopwarden.gateway.recording.prices import LONGEST_MODEL_NAME
from loopwarden.gateway.recording.spend import Accountant
from loopwarden.gateway.request import Request
from loopwarden.gateway.upstream.client import Answer
from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.chains import Chains
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import StoreError
from loopwarden.supervision import slots
from loopwarden.supervision.links import Estimate, Link
from loopwarden.supervision.records import Told
from loopwarden.trajectory.usage import Spend

_DIALECTS = {dialect.name: dialect for dialect in DIALECTS}


class Background:
    def __init__(self, ledger: Ledger, spend: Accountant) -> None:
        self._ledger = ledger
        self._chains = Chains(ledger)
        self._spend = spend

    def note(self, request: Request, reply: Json, charged: Spend) -> None:
        """Remembers what a reply was charged, if its real usage is still to come."""
        dialect, opened = request.dialect, request.opened
        if charged.estimated and opened.accepted and dialect.answers_elsewhere(request.body):
            estimate = Estimate(dialect.name, request.model[:LONGEST_MODEL_NAME], charged)
            name = request.caller.owner, _link_name(as_text(reply.get("id")))
            self._ledger.note_links({name: Link(opened.run.id, request.at, estimate=estimate)})

    async def tap(
        self, owner: str, reply_id: str, answer: Answer
    ) -> Callable[[bytes], Awaitable[None]] | None:
        """What listens for the usage in a stored reply, if that reply's was estimated."""
        link = None
        with suppress(StoreError):
            link = await self._chains.get(owner, _link_name(reply_id))
        if link is None:
            return None
        edges = Edges()

        async def listen(chunk: bytes) -> None:
            edges.add(chunk)
            if reported := edges.usage():
                await self._settle(link, reply_id, answer, reported)

        return listen

    async def _settle(self, link: Link, reply_id: str, answer: Answer, reported: Json) -> None:
        opened = self._ledger.cache.get(link.run)
        with suppress(StoreError):  # Another replica may have taken the run further.
            opened = await self._ledger.open_run(link.run)
        if not (opened and link.estimate and await self._is_first(opened, reply_id, link.at)):
            return
        usage = _DIALECTS[link.estimate.dialect].usage(reported)
        usd = self._spend.cost_of(answer, link.estimate.model, usage, reported)
        self._spend.top_up(opened, link.estimate.charged, usage, usd)
        if opened.run.length == link.at:
            self._ledger.update(opened, context=usage.tokens)
        await self._ledger.flush_for_replicas(opened)

    async def _is_first(self, opened: OpenRun, reply_id: str, at: int) -> bool:
        """A client may fetch a reply any number of times, through any replica."""
        slot, mark = slots.told("usage", reply_id), Told(at)
        try:
            return await self._ledger.record(opened, slot, mark) is mark
        except StoreError:
            return self._ledger.note(opened, slot, mark)


def _link_name(reply_id: str) -> str:
    return f"usage of {reply_id}"
