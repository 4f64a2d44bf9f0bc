"""Maps the ids of a history that a provider keeps to places in our runs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from loopwarden.ledger.cache import OpenRun, link_cache
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import StoreError
from loopwarden.supervision.links import Link
from loopwarden.supervision.runs import Probe
from loopwarden.trajectory.entries import Entry


class Chains:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._unstored = link_cache()
        """Those of keys that no upstream has taken."""

    async def get(self, owner: str, name: str) -> Link | None:
        """Finds a link. Raises `StoreError` if the store is down and it is not cached."""
        cached = self._ledger.links.get((owner, name)) or self._unstored.get((owner, name))
        store = self._ledger.store
        if cached and not store.shared:
            return cached
        try:
            return await self._ledger.attempt(lambda: store.link(owner, name)) or cached
        except StoreError:
            if cached is None:
                raise
            return cached

    async def put(self, owner: str, links: Mapping[str, Link], opened: OpenRun | None) -> None:
        """Writes links now, with their run, since the next request may reach another replica."""
        if opened is None or opened.accepted:
            with suppress(StoreError):
                await self._ledger.save_links(owner, links, opened)
        else:
            self._unstored.update(((owner, name), link) for name, link in links.items())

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
