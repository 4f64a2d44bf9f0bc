"""Caches runs, writes their changes behind, and keeps them usable while the store is down."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import TypeVar

from msgspec.structs import replace

from loopwarden.config.settings import Settings, TranscriptSettings
from loopwarden.ledger.backlog import Backlog
from loopwarden.ledger.balances import Balances
from loopwarden.ledger.cache import OpenRun, RunCache, link_cache
from loopwarden.ledger.store import InUse, Links, Store, StoreError, UnknownFormat
from loopwarden.supervision import slots
from loopwarden.supervision.links import Link
from loopwarden.supervision.records import Decision, Hold, Record
from loopwarden.supervision.runs import Probe, Run, StoredRun
from loopwarden.telemetry.logs import Lapses, log, origin
from loopwarden.telemetry.metrics import Lapse, Metrics
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.usage import NOTHING

T = TypeVar("T")
R = TypeVar("R", bound=Record)

WRITE_BEHIND_S = 0.25
PATIENCE_S = 1.0
"""The longest that a request waits for a store on the network."""
LOCAL_PATIENCE_S = 5.0
"""A locked file fails sooner by itself. One that is slow is far more often on a busy machine."""
RETRY_S = 1.0
"""After a fault, requests do without the store until it has been tried again, this much later.
A shared store is also tried this often when there is nothing to write."""
PRUNE_S = 60.0
INDEX_S = 5.0
"""How often changed runs are tallied, so that a report finds few left to do."""


class Ledger:
    def __init__(self, store: Store, metrics: Metrics, lapses: Lapses) -> None:
        self.store = store
        self.process = secrets.token_hex(4)
        """Names this process in the runs whose requests it has open."""
        self.settings = Settings()
        self.cache = RunCache(self.settings.shares.runs, metrics)
        self.links = link_cache()
        self._metrics = metrics
        self._lapses = lapses
        self._backlog = Backlog(store, metrics.store_time["write"])
        self.balances = Balances(store, self._backlog, self.attempt)
        self._fault: str | None = None

    @property
    def transcripts(self) -> TranscriptSettings:
        return self.settings.transcripts

    async def open(self) -> None:
        """Opens the store, or raises `UnknownFormat` or `InUse`. One that is down is retried."""
        try:
            await self.store.open()
        except InUse:
            raise
        except StoreError as error:
            self._failed(str(error))

    async def maintain(self) -> None:
        """Writes behind, prunes, indexes and finds out when a failed store is back, for ever."""
        pruned, indexed, tried, losses = 0.0, 0.0, 0.0, 0
        task = asyncio.current_task()
        # The Redis client sends with `wait_for`, which in Python 3.11 can swallow a cancellation.
        while task and not task.cancelling():
            await asyncio.sleep(RETRY_S if self._fault else WRITE_BEHIND_S)
            try:
                is_due = self.store.shared and time.monotonic() - tried >= RETRY_S
                if self._backlog or self._fault or is_due:
                    tried = time.monotonic()
                    await self._backlog.flush(self.settings, even_if_empty=True)
                    if self.store.losses > losses:
                        losses = self.store.losses
                        self._refill()
                    if self._fault:  # That write may have begun before the latest changes.
                        await self._backlog.flush(self.settings)
                    self._recovered()
                if time.time() - pruned > PRUNE_S:
                    pruned = time.time()
                    await self.store.prune(self.settings, pruned)
                if time.monotonic() - indexed > INDEX_S:
                    has_more = await self.store.index(self.settings)
                    indexed = 0.0 if has_more else time.monotonic()
            except (StoreError, UnknownFormat) as error:
                self._failed(str(error))
            except Exception as error:  # Were this task to end, nothing would say so.
                self._failed(origin(error))

    async def close(self) -> None:
        self._fault = None  # The store may be back, and this is the last chance to find out.
        try:
            await self.flush()
        except StoreError:
            log.warning(f"Runs whose latest steps could not be stored: {len(self._backlog.runs)}.")
        await self.store.close()

    async def attempt(self, operation: Callable[[], Awaitable[T]], is_read: bool = True) -> T:
        """Runs an operation on the store, with a bounded wait. A fault is counted, and raised."""
        patience = PATIENCE_S if self.store.shared else LOCAL_PATIENCE_S
        try:
            if self._fault:
                raise StoreError(self._fault)
            with self._metrics.store_time["read"].time() if is_read else nullcontext():
                async with asyncio.timeout(patience):
                    return await operation()
        except (StoreError, UnknownFormat, TimeoutError) as error:
            self._failed(str(error) or f"no answer within {patience:g} s")
            raise StoreError(self._fault) from error

    async def refresh(self, probe: Probe) -> list[OpenRun]:
        """Reads the runs that match from the store, merges them into the cache and returns them."""
        cached = self.cache.find(probe) if self.store.shared else {}
        # Another replica may have taken a cached run away from the tip that it was found by.
        asked = Probe(probe.owner, probe.tips, probe.marks, [*{*probe.ids, *cached}])
        found = [self._merge(one) for one in await self.attempt(lambda: self.store.find(asked))]
        for opened in cached.values():
            if opened.saved and opened not in found:
                self._backlog.restore(opened)
        return found

    async def open_run(self, run_id: str) -> OpenRun | None:
        """Finds a run by its id, whoever owns it. It is for people, not for requests."""
        stored = await self.attempt(lambda: self.store.get(run_id))
        opened = self._merge(stored) if stored else self.cache.get(run_id)
        return opened if opened and opened.accepted else None

    async def reread(self, opened: OpenRun) -> None:
        """Adds the records that others have written, even if the cache has let this run go."""
        if self.store.shared or self.cache.get(opened.run.id) is not opened:
            stored = await self.attempt(lambda: self.store.get(opened.run.id))
            if stored:
                opened.records.update(stored.records)
                opened.announce()
            elif opened.saved:
                self._backlog.restore(opened)

    async def load_entries(self, opened: OpenRun) -> None:
        """Fetches those of a run's entries that no request shows any more."""
        stored = await self.attempt(lambda: self.store.entries(opened.run.id))
        earlier: list[Entry] = []
        while entry := stored.get(opened.lost - len(earlier) - 1):
            earlier.append(entry)
        opened.entries = (*reversed(earlier), *opened.entries)

    def touch(self, opened: OpenRun) -> None:
        """Has a run's changes written behind."""
        self._backlog.add_run(opened)

    def update(self, opened: OpenRun, **fields: object) -> None:
        """Changes what describes a run, and not what it is found by."""
        opened.run = replace(opened.run, **fields)
        self.touch(opened)

    def reindex(self, opened: OpenRun, **fields: object) -> None:
        """Changes fields of a run that it may be found by."""
        run = replace(opened.run, **fields)
        if self.cache.get(run.id) is opened:
            self.cache.put(opened, run)
        opened.run = run
        self.touch(opened)

    @contextmanager
    def connection(self, opened: OpenRun) -> Iterator[None]:
        """Counts a request as open. Once none is, a resend may take its place."""
        opened.connections += 1
        try:
            yield
        finally:
            opened.connections -= 1
            if not opened.connections and opened.run.connected == self.process:
                self.reindex(opened, connected="")

    def is_connected(self, run: Run) -> bool:
        """Whether a request of the run is open. With a store of our own, only we can have one."""
        return run.connected == self.process or (self.store.shared and bool(run.connected))

    async def decide(self, opened: OpenRun, hold: Hold, decision: Decision) -> Decision:
        """Records a decision on a hold. Returns the first one, which is the one that counts."""
        first = await self.record(opened, slots.decision(hold.id), decision)
        if first == decision:  # A waiting request may have read it back from the store by now.
            by = "person" if decision.by else "timeout"
            self._metrics.decisions[opened.run.key, decision.outcome, by].inc()
        return first

    async def time_out(self, opened: OpenRun, hold: Hold) -> Decision:
        timeout = hold.timed_out(time.time())
        with suppress(StoreError):
            return await self.decide(opened, hold, timeout)
        return timeout

    async def flush(self) -> None:
        """Writes now what would have been written behind, so that a person reads the latest."""
        await self.attempt(lambda: self._backlog.flush(self.settings), is_read=False)

    def note(self, opened: OpenRun, slot: str, record: Record) -> bool:
        """Files a record, written behind. Returns whether the slot was empty."""
        if slot in opened.records:
            return False
        opened.records[slot] = opened.unsaved[slot] = record
        opened.announce()
        self.touch(opened)
        return True

    async def record(self, opened: OpenRun, slot: str, record: R) -> R:
        """Files a record durably, and returns the one that holds the slot: the first writer's.

        After a `StoreError`, the record is not kept, so that nothing is done on its strength.
        """
        if slot not in opened.records and self._fault:
            self._failed(self._fault)
            raise StoreError(self._fault)
        if not opened.accepted:
            self.note(opened, slot, record)
        elif slot not in opened.records or slot in opened.unsaved:
            # Nobody sees it until it has been written, since another replica's may have won.
            opened.unsaved.setdefault(slot, record)
            try:
                await self.save(opened)
            except StoreError:
                if slot not in opened.records:
                    opened.unsaved.pop(slot, None)
                    raise
        if slot not in opened.records:
            raise StoreError("the write that held the record has failed")
        first = opened.records[slot]
        assert isinstance(first, type(record))
        return first

    async def save(self, opened: OpenRun) -> None:
        """Writes a run's changes now, if its key has been accepted."""
        if opened.accepted:
            self._backlog.runs[opened.run.id] = opened
            await self.flush()

    async def try_to_save(self, opened: OpenRun) -> None:
        """For changes that stand even with the store down. They are then written once it is up."""
        with suppress(StoreError):
            await self.save(opened)

    async def flush_for_replicas(self, opened: OpenRun) -> None:
        """Writes pending changes now if the store is shared, so that other replicas see them."""
        if self.store.shared and (
            opened.run.id in self._backlog.runs or self._backlog.writing.locked()
        ):
            with suppress(StoreError):
                await self.flush()

    def note_links(self, links: Links) -> None:
        """Files links, written behind."""
        self.links.update(links)
        self._backlog.add_links(links)

    async def save_links(
        self, owner: str, links: Mapping[str, Link], opened: OpenRun | None
    ) -> None:
        self.note_links({(owner, name): link for name, link in links.items()})
        if opened and self._fault:
            self.touch(opened)
        elif opened:
            self._backlog.runs[opened.run.id] = opened
        await self.flush()

    def _refill(self) -> None:
        log.warning("The ledger's store has lost data. Writing back what is in memory.")
        for opened in self.cache:
            self._backlog.restore(opened)
        self.balances.restore()
        self._backlog.add_links(self.links)

    def _merge(self, stored: StoredRun) -> OpenRun:
        opened = self.cache.get(stored.run.id) or self._backlog.runs.get(stored.run.id)
        if opened is None:
            opened = OpenRun(stored.run, saved=stored.run.length)
        run = opened.run
        if stored.run.length > run.length:  # Another replica has taken it further.
            run, opened.entries, opened.saved = stored.run, (), stored.run.length
        elif (
            self.store.shared
            and stored.run.length == run.length
            and run.id not in self._backlog.runs
            and not stored.run.lacks_answer_of(run)
        ):
            run = stored.run
        if not run.gaps.startswith(opened.run.gaps):  # Two replicas have timed one request.
            opened.supervisor = None
        if self.store.shared or opened.spend is NOTHING:
            opened.spend = self._backlog.reconcile(run.id, opened.spend, stored.spend)
        opened.accepted = True
        if self.store.shared and (lacking := opened.records.keys() - stored.records.keys()):
            opened.unsaved.update((slot, opened.records[slot]) for slot in lacking)
            self.touch(opened)
        opened.records.update(stored.records)
        opened.announce()
        self.cache.put(opened, run)
        return opened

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
