"""What lets a run pass from an unlisted key to the token that has replaced it.

A proof is an id or a signature that we relayed to one run. It is filed as a link that no key owns,
and so is stored only as a hash.
"""

from collections.abc import Iterable
from contextlib import suppress

from cachetools import LRUCache
from msgspec.structs import replace

from loopwarden.ledger.backlog import MOST_RUNS
from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.chains import Chains
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import StoreError
from loopwarden.supervision.links import Link

_NOBODY = "proof"  # In the place of a key's digest, which it can never equal.
_INHERITED = "inherited run"  # The name of a token's link to the run that it last took over.


class Tokens:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._chains = Chains(ledger)
        self._payers: LRUCache[str, str] = LRUCache(MOST_RUNS)

    def relayed(self, opened: OpenRun, proofs: Iterable[str]) -> None:
        """Files proofs with the run's next write. One that two runs were given proves nothing."""
        ledger, link = self._ledger, Link(opened.run.id)
        for proof in proofs:
            is_shared = ledger.links.get((_NOBODY, proof), link) != link
            ledger.note_links({(_NOBODY, proof): Link() if is_shared else link})

    async def run_proved_by(self, proofs: Iterable[str]) -> OpenRun | None:
        """Finds the run that the first known proof was relayed to. Raises `StoreError`."""
        for proof in proofs:
            link = await self._chains.get(_NOBODY, proof)
            if link and link.run:
                return await self._ledger.open_run(link.run)
        return None

    async def hand_over(self, opened: OpenRun, owner: str, parent: str | None) -> None:
        """Gives a run to `owner`, with the link of the chain that it goes on from."""
        previous, links = opened.run.owner, {_INHERITED: Link(opened.run.id)}
        with suppress(StoreError):
            if parent and (link := await self._chains.get(previous, parent)):
                links[parent] = link
        self._payers[owner] = opened.run.payer or previous
        self._ledger.cache.put(opened, replace(opened.run, owner=owner, payer=self._payers[owner]))
        await self._chains.put(owner, links, opened)

    async def assign_payer(self, opened: OpenRun, may_read: bool) -> None:
        """Has a refreshed token's new runs spend from the same day as the run that it took over."""
        owner = opened.run.owner
        if owner not in self._payers and may_read:
            with suppress(StoreError):
                link = await self._chains.get(owner, _INHERITED)
                inherited = await self._ledger.open_run(link.run) if link else None
                self._payers[owner] = inherited.run.payer if inherited else ""
        if not opened.run.payer and (payer := self._payers.get(owner)):
            self._ledger.update(opened, payer=payer)
