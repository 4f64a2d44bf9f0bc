"""History that a provider keeps: what each of its ids stands for."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from cachetools import LRUCache

from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import StoreError
from loopwarden.supervision.records import Link
from loopwarden.supervision.runs import Probe
from loopwarden.trajectory.entries import Entry

CACHE_BYTES = 16 << 20


def _footprint(link: Link) -> int:
    return min(
        CACHE_BYTES, 400 + sum(map(len, (link.said, link.withheld, link.unsent, link.taken)))
    )


class Chains:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._links: LRUCache[tuple[str, str], Link] = LRUCache(CACHE_BYTES, _footprint)

    async def get(self, owner: str, name: str) -> Link | None:
        """Raises `StoreError` if the store is down and the link is not cached."""
        cached, store = self._links.get((owner, name)), self._ledger.store
        if cached and not store.shared:
            return cached
        try:
            return await self._ledger.attempt(lambda: store.link(owner, name)) or cached
        except StoreError:
            if cached is None:
                raise
            return cached

    async def put(self, owner: str, links: Mapping[str, Link], opened: OpenRun | None) -> None:
        """Durably, with the run that they lead to: the next request may reach another replica."""
        for name, link in links.items():
            self._links[owner, name] = link
        if opened is None or opened.accepted:
            with suppress(StoreError):
                await self._ledger.save_links(owner, links, opened)

    async def entries(self, owner: str, link: Link) -> Sequence[Entry]:
        """The entries before a link's reply, as far as they are to be had."""
        opened = self._ledger.cache.get(link.run)
        with suppress(StoreError):
            if opened is None or opened.run.length < link.at:
                await self._ledger.refresh(Probe(owner, ids=[link.run]))
                opened = self._ledger.cache.get(link.run)
            if opened and opened.lost:
                await self._ledger.load_entries(opened)
        if opened is None or opened.run.length < link.at:
            return ()
        return opened.entries[: max(0, link.at - opened.lost)]
