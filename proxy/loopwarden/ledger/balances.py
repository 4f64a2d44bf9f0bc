"""Keeps count of what each run, and each key today, has spent."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from cachetools import LRUCache

from loopwarden.ledger.backlog import MOST_RUNS, Backlog
from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.store import Store, StoreError, day_account
from loopwarden.trajectory.usage import NOTHING, Spend

Bounded = Callable[[Callable[[], Awaitable[Spend]]], Awaitable[Spend]]


class Balances:
    def __init__(self, store: Store, backlog: Backlog, attempt: Bounded) -> None:
        """`attempt` bounds the wait for the store, and counts a fault."""
        self._store = store
        self._backlog = backlog
        self._attempt = attempt
        self._known: LRUCache[str, Spend] = LRUCache(MOST_RUNS)

    def add(self, opened: OpenRun, spend: Spend) -> None:
        """Adds to the accounts of the run and of its key's day."""
        opened.spend += spend
        day = day_account(opened.run.payer or opened.run.owner, time.time())
        if day in self._known:
            self._known[day] += spend
        if opened.accepted:
            self._backlog.add_spend({opened.run.id: spend, day: spend})

    async def of(self, account: str) -> Spend:
        """Reads a balance. With the store down, it is the last known plus what we spent since."""
        if self._store.shared or account not in self._known:
            with suppress(StoreError):
                self._known[account] = await self._attempt(lambda: self._read(account))
        return self._known.setdefault(account, self._backlog.spent(account))

    def restore(self) -> None:
        """Queues the known balances for a store that has lost them."""
        for account, balance in self._known.items():
            self._backlog.restore_balance(account, balance)

    async def _read(self, account: str) -> Spend:
        # A sum on its way to the store would be in neither place.
        async with self._backlog.writing:
            stored = await self._store.spend([account])
        return stored.get(account, NOTHING) + self._backlog.spent(account)
