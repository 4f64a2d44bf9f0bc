"""Queues changes, and writes them to the store in batches."""

import asyncio
import secrets
from collections.abc import Mapping
from itertools import islice
from typing import TypeVar

from prometheus_client import Histogram

from loopwarden.config.settings import Settings
from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.store import Batch, Change, Links, Store
from loopwarden.supervision.links import Link
from loopwarden.trajectory.usage import NOTHING, Spend

K = TypeVar("K")
V = TypeVar("V")

MOST_RUNS = 10_000
"""While the store is down, further runs and links wait in the caches alone."""

MOST_AT_ONCE = 200
"""All that has gathered in an outage could take longer to write than the store is given."""


class Backlog:
    def __init__(self, store: Store, write_time: Histogram) -> None:
        self.runs: dict[str, OpenRun] = {}
        self.links: dict[tuple[str, str], Link] = {}
        self.writing = asyncio.Lock()
        self._store = store
        self._write_time = write_time
        self._spent: dict[str, Spend] = {}
        self._floors: dict[str, Spend] = {}
        self._doubtful: dict[str, Spend] = {}
        """The sums of a failed write. It may yet arrive, so they go again under the same number."""
        self._sending: Mapping[str, Spend] = {}
        """The sums of the write that is under way."""
        self._writer, self._number = secrets.token_hex(8), 0

    def __bool__(self) -> bool:
        return bool(self.runs or self.links or self._spent or self._doubtful or self._floors)

    def add_run(self, opened: OpenRun) -> None:
        if opened.accepted and len(self.runs) < MOST_RUNS:
            self.runs[opened.run.id] = opened

    def add_links(self, links: Links) -> None:
        for name, link in links.items():
            if name in self.links or len(self.links) < MOST_RUNS:
                self.links[name] = link

    def add_spend(self, amounts: Mapping[str, Spend]) -> None:
        for account, spend in amounts.items():
            if account in self._spent:
                self._spent[account] += spend
            elif len(self._spent) < 2 * MOST_RUNS:
                self._spent[account] = spend

    def spent(self, account: str) -> Spend:
        """What has been added to an account, and is not known to be in the store."""
        total = NOTHING
        for sums in (self._spent, self._doubtful, self._sending):
            if account in sums:
                total += sums[account]
        return total

    def reconcile(self, account: str, known: Spend, stored: Spend) -> Spend:
        """Returns a balance that never falls, and has the store mended if it has lost some."""
        if stored.falls_short_of(known - self.spent(account)):
            self.restore_balance(account, known)
        # Sums that have been sent may be in `stored` already, and `known` has them anyway.
        return known.at_least(stored + self._spent.get(account, NOTHING))

    def restore(self, opened: OpenRun) -> None:
        """Queues all that we have of a run, because the store has lost it."""
        if opened.accepted:
            opened.saved, opened.unsaved = 0, opened.records | opened.unsaved
            self.add_run(opened)
            self.restore_balance(opened.run.id, opened.spend)

    def restore_balance(self, account: str, balance: Spend) -> None:
        """Queues a lost balance as a floor, not a sum, since other replicas restore it too."""
        self._floors[account] = balance - self.spent(account)

    async def flush(self, settings: Settings, even_if_empty: bool = False) -> None:
        """Writes the queue. The write outlives a cancelled caller, or its batch would be lost."""
        write = asyncio.ensure_future(self._write_all(settings, even_if_empty))
        write.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.shield(write)

    async def _write_all(self, settings: Settings, even_if_empty: bool) -> None:
        async with self.writing:
            if not (self or even_if_empty):
                return  # The flush before this one has taken everything along.
            waiting = max(len(self.runs), len(self.links), len(self._floors))
            for _ in range(1 + waiting // MOST_AT_ONCE + bool(self._doubtful and self._spent)):
                await self._write(settings)

    async def _write(self, settings: Settings) -> None:
        runs, links, floors = _take(self.runs), _take(self.links), _take(self._floors)
        if self._doubtful:
            spent, self._doubtful = self._doubtful, {}
        else:
            spent, self._spent, self._number = self._spent, {}, self._number + 1
        changes = [_change(opened, settings) for opened in runs.values()]
        batch = Batch(changes, links, spent, settings, (self._writer, self._number), floors)
        saved = [opened.saved for opened in runs.values()]
        self._sending = spent
        try:
            with self._write_time.time():
                firsts = await self._store.write(batch)
        except Exception:
            self.runs, self.links = runs | self.runs, links | self.links
            self._doubtful, self._floors = spent, floors | self._floors
            raise
        finally:
            self._sending = {}
        for opened, change, before in zip(runs.values(), changes, saved, strict=True):
            if opened.saved >= before:  # Or else it has been restored meanwhile.
                opened.saved = max(opened.saved, change.run.length)
            for position in change.passages:
                opened.passages.pop(position, None)
            for slot, record in change.records.items():
                opened.unsaved.pop(slot, None)
                opened.records[slot] = firsts.get((change.run.id, slot), record)
            if change.records:
                opened.announce()


def _take(waiting: dict[K, V]) -> dict[K, V]:
    return {name: waiting.pop(name) for name in list(islice(waiting, MOST_AT_ONCE))}


def _change(opened: OpenRun, settings: Settings) -> Change:
    start = max(opened.saved, opened.lost)
    entries = opened.entries[start - opened.lost :] if start < opened.run.length else ()
    if not settings.transcripts.limit:
        entries = [entry.without_quotes() for entry in entries]
    return Change(opened.run, start, entries, dict(opened.unsaved), dict(opened.passages))
