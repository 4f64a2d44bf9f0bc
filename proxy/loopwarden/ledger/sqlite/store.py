"""A store in one SQLite file.

Writes go through one thread. Reads by index run on the event loop: in WAL mode they wait for no
writer, and they cost less than a hop to a thread would.
"""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from loopwarden.config.settings import Settings
from loopwarden.ledger import store as stored
from loopwarden.ledger.sieve import TASK_BYTES, Sieve, Sifted
from loopwarden.ledger.sqlite import indexing, lock, schema, writing
from loopwarden.ledger.sqlite.writing import BALANCES, NUMBER, as_json
from loopwarden.ledger.store import MOST_CANDIDATES, Batch, Store, StoreError, link_id
from loopwarden.supervision.links import Link
from loopwarden.supervision.records import Record
from loopwarden.supervision.runs import Probe, Run, StoredRun, indexed
from loopwarden.supervision.tallies import Tally
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.transcript import TASK, Passage
from loopwarden.trajectory.usage import NOTHING, Spend

T = TypeVar("T")
Decoder = Callable[[bytes], T]

LOCK_PATIENCE_S = 0.5

_FIND = f"""
    SELECT number, body FROM runs WHERE owner = ? AND number IN (
        SELECT number FROM runs WHERE id IN (SELECT value FROM json_each(?))
        UNION ALL SELECT runs.number FROM json_each(?) AS probed, runs WHERE runs.number IN (
            SELECT number FROM runs WHERE tip = probed.value
            ORDER BY updated DESC LIMIT {MOST_CANDIDATES})
        UNION ALL SELECT runs.number FROM json_each(?) AS probed, runs WHERE runs.number IN (
            SELECT number FROM runs WHERE mark = probed.value
            ORDER BY updated DESC LIMIT {MOST_CANDIDATES}))
"""

_EDGE = "SELECT updated FROM runs WHERE updated < ? ORDER BY updated DESC LIMIT 1 OFFSET ?"
_WITH_TASKS = f"""
    SELECT body, CASE WHEN ? THEN (
        SELECT substr(body, 1, {TASK_BYTES}) FROM passages WHERE run = number AND at = {TASK}) END
    FROM runs WHERE updated < ? AND updated >= ? ORDER BY updated DESC
"""


class SqliteStore(Store):
    shared = False

    def __init__(self, path: Path, *, to_serve: bool = False, read_only: bool = False) -> None:
        """Only one store at a time can have a file open `to_serve`.

        A `read_only` store neither creates its file nor migrates it.
        """
        self.path = path
        self._to_serve = to_serve
        self._read_only = read_only
        self._lock: sqlite3.Connection | None = None
        self._thread = ThreadPoolExecutor(1, "ledger")
        self._writer: sqlite3.Connection | None = None
        self._reader: sqlite3.Connection | None = None

    async def open(self) -> None:
        await self._in_thread(self._check if self._read_only else self._connect)

    async def find(self, probe: Probe) -> list[StoredRun]:
        tips = [indexed(probe.owner, tip) for tip in probe.tips]
        marks = [indexed(probe.owner, mark) for mark in probe.marks]
        lists = map(as_json, (probe.ids, tips, marks))
        rows = await self._read(_FIND, probe.owner, *lists)
        return [await self._stored_run(number, body) for number, body in rows]

    async def last_edited(self, owner: str, links: Sequence[int]) -> str | None:
        query = (
            "SELECT runs.id FROM json_each(?) AS probed JOIN records ON link = probed.value "
            "JOIN runs ON number = run WHERE owner = ? "
            "ORDER BY probed.key DESC, updated DESC LIMIT 1"
        )
        rows = await self._read(query, as_json([indexed(owner, link) for link in links]), owner)
        return rows[0][0] if rows else None

    async def entries(self, run_id: str) -> dict[int, Entry]:
        query = f"SELECT at, body FROM entries WHERE run = {NUMBER}"
        return await self._read_values(stored.unpack_entry, query, run_id)

    async def link(self, owner: str, name: str) -> Link | None:
        key = link_id(owner, name)
        query = "SELECT id, body FROM links WHERE id = ?"
        links = await self._read_values(stored.unpack_link, query, key)
        return links.get(key)

    async def get(self, run_id: str) -> StoredRun | None:
        rows = await self._read("SELECT number, body FROM runs WHERE id = ?", run_id)
        return await self._stored_run(*rows[0]) if rows else None

    async def latest(self, before: float, count: int) -> list[Run]:
        query = "SELECT number, body FROM runs WHERE updated < ? ORDER BY updated DESC LIMIT ?"
        runs = await self._read_values(stored.unpack_run, query, before, count)
        return list(runs.values())

    async def sift(self, sieve: Sieve, before: float, count: int) -> Sifted:
        last = await self._read(_EDGE, before, count - 1)
        edge = last[0][0] if last else None
        rows = await self._read(_WITH_TASKS, bool(sieve.words), before, edge or 0)
        bodies = [body for body, task in rows if sieve.passes(body, task or b"")]
        with self._faults():
            return Sifted(list(map(stored.unpack_run, bodies)), edge)

    async def held_runs(self) -> list[str]:
        rows = await self._read("SELECT DISTINCT runs.id FROM open_holds JOIN runs ON number = run")
        return [run_id for (run_id,) in rows]

    async def passages(self, run_id: str) -> dict[int, Passage]:
        query = f"SELECT at, body FROM passages WHERE run = {NUMBER}"
        return await self._read_values(stored.unpack_passage, query, run_id)

    async def tasks(self, run_ids: Sequence[str]) -> dict[str, str]:
        query = (
            "SELECT id, passages.body FROM runs JOIN passages ON run = number AND at = ? "
            "WHERE id IN (SELECT value FROM json_each(?))"
        )
        tasks = await self._read_values(stored.unpack_passage, query, TASK, as_json(run_ids))
        return {run_id: task.text for run_id, task in tasks.items()}

    async def spend(self, accounts: Sequence[str]) -> dict[str, Spend]:
        return await self._read_values(stored.unpack_spend, BALANCES, as_json(accounts))

    async def write(self, batch: Batch) -> dict[tuple[str, str], Record]:
        return await self._in_thread(lambda: writing.write(self._connect(), batch))

    async def index(self, settings: Settings) -> bool:
        return await self._in_thread(lambda: indexing.index(self._connect()))

    async def tallies(self, since: float, until: float) -> AsyncIterator[list[Tally]]:
        after = since, 0
        while rows := await self._read(indexing.PAGE, *after, until, stored.TALLIES_AT_ONCE):
            after = rows[-1][:2]
            with self._faults():
                page = [stored.unpack_tally(body) for _, _, body in rows]
            yield page

    async def tallies_of(self, run_ids: Sequence[str]) -> list[Tally]:
        tallies = await self._read_values(stored.unpack_tally, indexing.BY_ID, as_json(run_ids))
        return list(tallies.values())

    async def prune(self, settings: Settings, now: float) -> None:
        while await self._in_thread(lambda: writing.prune(self._connect(), settings, now)):
            pass

    async def close(self) -> None:
        if self._reader:
            self._reader.close()
        if self._writer:
            await self._in_thread(self._writer.close)
        self._unlock()
        self._thread.shutdown()

    async def _stored_run(self, number: int, body: bytes) -> StoredRun:
        with self._faults():
            run = stored.unpack_run(body)
        query = "SELECT slot, body FROM records WHERE run = ?"
        records = await self._read_values(stored.unpack_record, query, number)
        spend = await self.spend([run.id])
        return StoredRun(run, records, spend.get(run.id, NOTHING))

    async def _read_values(
        self, unpack: Decoder[T], query: str, *arguments: object
    ) -> dict[Any, T]:
        """Runs a query for keys and packed values, and unpacks the values."""
        rows = await self._read(query, *arguments)
        with self._faults():
            return {key: unpack(body) for key, body in rows}

    async def _read(self, query: str, *arguments: object) -> list[Any]:
        with self._faults():
            if self._reader is None:
                await self.open()
                self._reader = schema.open_for_reading(self.path)
            return self._reader.execute(query, arguments).fetchall()

    async def _in_thread(self, work: Callable[[], T]) -> T:
        with self._faults():
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, msgspec.DecodeError) as error:
            raise StoreError(f"{self.path}: {error}") from error

    def _check(self) -> None:
        if not self.path.is_file():
            raise StoreError(f"{self.path}: there is no such file")
        with closing(schema.open_for_reading(self.path)) as connection:
            if not schema.format_of(connection, self.path):
                raise StoreError(f"{self.path}: the file holds no ledger")

    def _connect(self) -> sqlite3.Connection:
        if self._writer is None:
            self._lock = lock.acquire(self.path) if self._to_serve else None
            try:
                self._writer = schema.open_for_writing(self.path, LOCK_PATIENCE_S)
            except Exception:
                self._unlock()
                raise
        return self._writer

    def _unlock(self) -> None:
        if self._lock:
            self._lock.close()
