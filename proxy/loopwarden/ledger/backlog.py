"""What is still to be written to the store. Whatever has gathered goes in one batch."""

import asyncio
from collections.abc import Mapping

from loopwarden.config.settings import Settings
from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.store import Batch, Change, Store
from loopwarden.supervision.records import Link
from loopwarden.trajectory.usage import NOTHING, Spend

MOST_RUNS = 10_000
"""While the store is down, the changes of further runs wait in the cache alone."""


class Backlog:
    def __init__(self, store: Store) -> None:
        self.runs: dict[str, OpenRun] = {}
        self.links: dict[tuple[str, str], Link] = {}
        self.writing = asyncio.Lock()
        self._store = store
        self._spent: dict[str, Spend] = {}

    def __bool__(self) -> bool:
        return bool(self.runs or self.links or self._spent)

    def add_spend(self, amounts: Mapping[str, Spend]) -> None:
        for account, spend in amounts.items():
            if account in self._spent:
                self._spent[account] += spend
            elif len(self._spent) < 2 * MOST_RUNS:
                self._spent[account] = spend

    def spent(self, account: str) -> Spend:
        return self._spent.get(account, NOTHING)

    async def flush(self, settings: Settings, even_if_empty: bool = False) -> None:
        """A write outlives a cancelled caller: started afresh, it would add its sums twice."""
        write = asyncio.ensure_future(self._write(settings, even_if_empty))
        write.add_done_callback(lambda done: done.cancelled() or done.exception())
        await asyncio.shield(write)

    async def _write(self, settings: Settings, even_if_empty: bool) -> None:
        async with self.writing:
            if not (self or even_if_empty):
                return  # The flush before this one has taken everything along.
            runs, links, spent = self.runs, self.links, self._spent
            self.runs, self.links, self._spent = {}, {}, {}
            changes = [_change(opened, settings) for opened in runs.values()]
            try:
                firsts = await self._store.write(Batch(changes, links, spent, settings))
            except Exception:
                self.runs = runs | self.runs
                self.add_spend(spent)
                raise
            for opened, change in zip(runs.values(), changes, strict=True):
                opened.saved = max(opened.saved, change.run.length)
                for position in change.passages:
                    opened.passages.pop(position, None)
                for slot, record in change.records.items():
                    opened.unsaved.pop(slot, None)
                    opened.records[slot] = firsts.get((change.run.id, slot), record)


def _change(opened: OpenRun, settings: Settings) -> Change:
    start = max(opened.saved, opened.lost)
    entries = opened.entries[start - opened.lost :]
    if not settings.transcripts.limit:
        entries = [entry.without_quotes() for entry in entries]
    return Change(opened.run, start, entries, dict(opened.unsaved), dict(opened.passages))
