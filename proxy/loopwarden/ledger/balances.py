"""Keeps count of what each run, and each key today, has spent."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from cachetools import LRUCache

from loopwarden.ledger.backlog import MOST_RUNS, Backlog
from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.store import Store, StoreError, day_account
from loopwarden.trajectory.usage import NOTHING, Spend

Bounded = Callable[[Callable[[], Awaitable[Spend]]], Awaitable[Spend]]


@dataclass(slots=True)
class _Day:
    known: Spend = NOTHING
    """The least that the account holds, with what is on its way to the store."""
    is_read: bool = False
    unstored: Spend = NOTHING
    """What the key has spent before any upstream had accepted it."""


class Balances:
    def __init__(self, store: Store, backlog: Backlog, attempt: Bounded) -> None:
        """`attempt` bounds the wait for the store, and counts a fault."""
        self.total = NOTHING
        """What has been spent through this process."""
        self.max_usd: float | None = None
        """The limit on that, if there is one."""
        self._store = store
        self._backlog = backlog
        self._attempt = attempt
        self._days: LRUCache[str, _Day] = LRUCache(MOST_RUNS)

    def add(self, opened: OpenRun, spend: Spend) -> None:
        """Adds to the accounts of the run and of its key's day."""
        self.total += spend
        opened.spend += spend
        account = day_account(opened.run.payer or opened.run.owner, time.time())
        day = self._day(account)
        if opened.accepted:
            day.known += spend
            self._backlog.add_spend({opened.run.id: spend, account: spend})
        else:
            day.unstored += spend

    async def of(self, account: str) -> Spend:
        """Reads a balance. It is never less than the last known plus what we have spent since."""
        day = self._day(account)
        if self._store.shared or not day.is_read:
            with suppress(StoreError):
                stored = await self._attempt(lambda: self._read(account))
                day.known, day.is_read = self._backlog.reconcile(account, day.known, stored), True
        return day.known + day.unstored

    def restore(self) -> None:
        """Queues the known balances for a store that has lost them."""
        for account, day in self._days.items():
            self._backlog.restore_balance(account, day.known)

    def _day(self, account: str) -> _Day:
        try:
            return self._days[account]
        except KeyError:
            return self._days.setdefault(account, _Day(self._backlog.spent(account)))

    async def _read(self, account: str) -> Spend:
        # A sum on its way to the store would be in neither place.
        async with self._backlog.writing:
            stored = await self._store.spend([account])
        return stored.get(account, NOTHING)
