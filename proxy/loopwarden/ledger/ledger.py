"""Runs as the proxy uses them: cached, written behind, and there even while the store is not."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import TypeVar

from cachetools import LRUCache
from msgspec.structs import replace

from loopwarden.config.settings import Settings, TranscriptSettings
from loopwarden.ledger.cache import OpenRun, RunCache
from loopwarden.ledger.store import Batch, Change, Store, StoreError, UnknownFormat, day_account
from loopwarden.supervision.records import Decision, Hold, Link, Record
from loopwarden.supervision.runs import Filed, Probe
from loopwarden.telemetry.logs import Lapses, log, origin
from loopwarden.telemetry.metrics import Lapse, Metrics
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.usage import NOTHING, Spend

T = TypeVar("T")
R = TypeVar("R", bound=Record)

WRITE_BEHIND_S = 0.1
PATIENCE_S = 1.0
"""The longest that a request waits for the store."""
RETRY_S = 1.0
"""After a fault, requests do without the store until it has been tried again, this much later."""
PRUNE_S = 60.0
MOST_UNSAVED_RUNS = 10_000


class Ledger:
    def __init__(self, store: Store, metrics: Metrics, lapses: Lapses) -> None:
        self.store = store
        self.settings = Settings()
        self.cache = RunCache()
        self._metrics = metrics
        self._lapses = lapses
        self._dirty: dict[str, OpenRun] = {}
        self._links: dict[tuple[str, str], Link] = {}
        self._spent: dict[str, Spend] = {}
        self._balances: LRUCache[str, Spend] = LRUCache(MOST_UNSAVED_RUNS)
        self._writing = asyncio.Lock()
        self._fault: str | None = None

    @property
    def transcripts(self) -> TranscriptSettings:
        return self.settings.transcripts

    async def open(self) -> None:
        """Raises `UnknownFormat`. A store that is merely down is logged, and tried again later."""
        try:
            await self.store.open()
        except StoreError as error:
            self._failed(str(error))

    async def maintain(self) -> None:
        """Writes behind, prunes, and finds out when a failed store is back, until cancelled."""
        pruned = 0.0
        while True:
            await asyncio.sleep(RETRY_S if self._fault else WRITE_BEHIND_S)
            try:
                if self._dirty or self._spent or self._fault:
                    await self._flush()
                    self._recovered()
                if time.time() - pruned > PRUNE_S:
                    pruned = time.time()
                    await self.store.prune(self.settings, pruned)
            except (StoreError, UnknownFormat) as error:
                self._failed(str(error))
            except Exception as error:  # Were this task to end, nothing would say so.
                self._failed(origin(error))

    async def close(self) -> None:
        self._fault = None  # The store may be back, and this is the last chance to find out.
        try:
            await self.attempt(self._flush)
        except (StoreError, UnknownFormat):
            log.warning(f"The latest steps of {len(self._dirty)} runs could not be stored.")
        await self.store.close()

    async def attempt(self, operation: Callable[[], Awaitable[T]]) -> T:
        """Runs an operation on the store, with a bounded wait. A fault is counted, and raised."""
        try:
            if self._fault:
                raise StoreError(self._fault)
            async with asyncio.timeout(PATIENCE_S):
                return await operation()
        except (StoreError, TimeoutError) as error:
            self._failed(str(error) or f"no answer within {PATIENCE_S:g} s")
            raise StoreError(self._fault) from error

    async def refresh(self, probe: Probe) -> list[OpenRun]:
        """Brings the store's word on these runs into the cache, and returns them."""
        filed = await self.attempt(lambda: self.store.find(probe))
        return [self._merge(one) for one in filed]

    async def open_run(self, run_id: str) -> OpenRun | None:
        """Whoever owns it. For people, not for requests."""
        filed = await self.attempt(lambda: self.store.get(run_id))
        opened = self._merge(filed) if filed else self.cache.get(run_id)
        return opened if opened and opened.accepted else None

    async def reread(self, opened: OpenRun) -> None:
        """Adds the records that others have written, even if the cache has let this run go."""
        if self.store.shared or self.cache.get(opened.run.id) is not opened:
            filed = await self.attempt(lambda: self.store.get(opened.run.id))
            opened.records.update(filed.records if filed else ())

    async def load_entries(self, opened: OpenRun) -> None:
        """Fetches those of a run's entries that no request shows any more."""
        stored = await self.attempt(lambda: self.store.entries(opened.run.id))
        earlier: list[Entry] = []
        while entry := stored.get(opened.lost - len(earlier) - 1):
            earlier.append(entry)
        opened.entries = (*reversed(earlier), *opened.entries)

    def touch(self, opened: OpenRun) -> None:
        """Has a run's changes written behind."""
        if opened.accepted and len(self._dirty) < MOST_UNSAVED_RUNS:
            self._dirty[opened.run.id] = opened

    def update(self, opened: OpenRun, **fields: object) -> None:
        """Changes what describes a run, and not what it is found by."""
        opened.run = replace(opened.run, **fields)
        self.touch(opened)

    def spend(self, opened: OpenRun, spend: Spend) -> None:
        """Adds to the accounts of the run and of its key's day."""
        opened.spend += spend
        day = day_account(opened.run.owner, time.time())
        if day in self._balances:
            self._balances[day] += spend
        if opened.accepted and len(self._spent) < 2 * MOST_UNSAVED_RUNS:
            for account in (opened.run.id, day):
                self._spent[account] = self._spent.get(account, NOTHING) + spend

    async def balance(self, account: str) -> Spend:
        """With the store down, what was last known, plus what this process has spent since."""
        if self.store.shared or account not in self._balances:
            with suppress(StoreError):
                self._balances[account] = await self.attempt(lambda: self._read_balance(account))
        return self._balances.setdefault(account, self._spent.get(account, NOTHING))

    async def _read_balance(self, account: str) -> Spend:
        async with self._writing:  # A sum on its way to the store would be in neither place.
            stored = await self.store.spend([account])
        return stored.get(account, NOTHING) + self._spent.get(account, NOTHING)

    async def decide(self, opened: OpenRun, hold: Hold, decision: Decision) -> Decision:
        """Returns the first decision, which is the one that counts."""
        first = await self.record(opened, f"decision:{hold.id}", decision)
        if first is decision:
            by = "person" if decision.by else "timeout"
            self._metrics.decisions[opened.run.key, decision.outcome, by].inc()
        return first

    async def time_out(self, opened: OpenRun, hold: Hold) -> Decision:
        timeout = Decision(hold.id, time.time(), hold.on_timeout)
        with suppress(StoreError):
            return await self.decide(opened, hold, timeout)
        return timeout

    async def flush(self) -> None:
        """Writes now what would have been written behind, so that a person reads the latest."""
        await self.attempt(self._flush)

    def note(self, opened: OpenRun, slot: str, record: Record) -> bool:
        """Files a record, written behind. Returns whether the slot was empty."""
        if slot in opened.records:
            return False
        opened.records[slot] = opened.unsaved[slot] = record
        self.touch(opened)
        return True

    async def record(self, opened: OpenRun, slot: str, record: R) -> R:
        """Files a record durably, and returns the one that holds the slot: the first writer's.

        After a `StoreError`, the record is not kept, so that nothing is done on its strength.
        """
        if slot not in opened.records and self._fault:
            self._failed(self._fault)
            raise StoreError(self._fault)
        is_ours = self.note(opened, slot, record)
        if slot in opened.unsaved:
            try:
                await self.save(opened)
            except StoreError:
                if is_ours and slot in opened.unsaved:
                    del opened.records[slot], opened.unsaved[slot]
                raise
        first = opened.records[slot]
        assert isinstance(first, type(record))
        return first

    async def save(self, opened: OpenRun) -> None:
        """Writes a run's changes now, if its key has been accepted."""
        if opened.accepted:
            self._dirty[opened.run.id] = opened
            await self.attempt(self._flush)

    async def save_links(
        self, owner: str, links: Mapping[str, Link], opened: OpenRun | None
    ) -> None:
        if not self._fault:
            self._links.update(((owner, name), link) for name, link in links.items())
            if opened:
                self._dirty[opened.run.id] = opened
        await self.attempt(self._flush)

    def _merge(self, filed: Filed) -> OpenRun:
        opened = self.cache.get(filed.run.id) or self._dirty.get(filed.run.id)
        if opened is None:
            opened = OpenRun(filed.run, saved=filed.run.length)
        run = opened.run
        if filed.run.length > run.length:  # Another replica has taken it further.
            run, opened.entries, opened.saved = filed.run, (), filed.run.length
        elif self.store.shared and filed.run.length == run.length and run.id not in self._dirty:
            run = filed.run
        if self.store.shared or opened.spend is NOTHING:
            opened.spend = filed.spend + self._spent.get(run.id, NOTHING)
        opened.accepted = True
        opened.records.update(filed.records)
        self.cache.put(opened, run)
        return opened

    async def _flush(self) -> None:
        async with self._writing:
            batch, self._dirty = self._dirty, {}
            links, self._links = self._links, {}
            spent, self._spent = self._spent, {}
            if not (batch or links or spent or self._fault):
                return  # The flush before this one has taken them along.
            changes = [_change(opened, self.transcripts) for opened in batch.values()]
            try:
                taken = await self.store.write(Batch(changes, links, spent, self.settings))
            except BaseException:
                self._dirty = batch | self._dirty
                for account, spend in spent.items():
                    self._spent[account] = self._spent.get(account, NOTHING) + spend
                raise
            for opened, change in zip(batch.values(), changes, strict=True):
                opened.saved = max(opened.saved, change.run.length)
                for position in change.passages:
                    opened.passages.pop(position, None)
                for slot, record in change.records.items():
                    opened.unsaved.pop(slot, None)
                    opened.records[slot] = taken.get((change.run.id, slot), record)

    def _failed(self, fault: str) -> None:
        self._fault = fault
        self._metrics.store_up.set(0)
        self._lapses.report(
            Lapse.STORE,
            f"The ledger's store is failing ({fault}). Requests go on and halts work, "
            "but no new nudge is issued.",
        )

    def _recovered(self) -> None:
        if self._fault:
            self._fault = None
            self._metrics.store_up.set(1)
            log.info("The ledger's store is back.")


def _change(opened: OpenRun, transcripts: TranscriptSettings) -> Change:
    start = max(opened.saved, opened.lost)
    entries = opened.entries[start - opened.lost :]
    if not transcripts.limit:
        entries = [entry.without_quotes() for entry in entries]
    return Change(opened.run, start, entries, dict(opened.unsaved), dict(opened.passages))
