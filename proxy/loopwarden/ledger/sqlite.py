"""A store in one SQLite file.

Writes go through one thread. Reads by index run on the event loop: in WAL mode they wait for no
writer, and they cost less than a hop to a thread would.
"""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import orjson

from loopwarden.config.settings import LedgerSettings
from loopwarden.ledger import sqlite_schema
from loopwarden.ledger.store import (
    MOST_CANDIDATES,
    Change,
    Links,
    Store,
    StoreError,
    link_id,
    pack,
    unpack_entry,
    unpack_link,
    unpack_record,
    unpack_run,
)
from loopwarden.supervision.records import Link, Record
from loopwarden.supervision.runs import Filed, Probe, indexed
from loopwarden.trajectory.edits import Edit
from loopwarden.trajectory.entries import Entry

T = TypeVar("T")

LOCK_PATIENCE_S = 0.5
PRUNED_AT_ONCE = 50

_FIND = f"""
    SELECT number, body FROM runs WHERE owner = :owner AND number IN (
        SELECT number FROM runs WHERE id IN (SELECT value FROM json_each(:ids))
        UNION ALL SELECT runs.number FROM json_each(:tips) AS probed, runs WHERE runs.number IN (
            SELECT number FROM runs WHERE tip = probed.value
            ORDER BY updated DESC LIMIT {MOST_CANDIDATES})
        UNION ALL SELECT runs.number FROM json_each(:marks) AS probed, runs WHERE runs.number IN (
            SELECT number FROM runs WHERE mark = probed.value
            ORDER BY updated DESC LIMIT {MOST_CANDIDATES}))
"""
_SAVE_RUN = """
    INSERT INTO runs (id, owner, tip, mark, length, updated, body) VALUES (?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (id) DO UPDATE SET tip = excluded.tip, mark = excluded.mark,
        length = excluded.length, updated = excluded.updated, body = excluded.body
    WHERE excluded.length >= length
"""
_NUMBER = "(SELECT number FROM runs WHERE id = ?)"


class SqliteStore(Store):
    shared = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self._thread = ThreadPoolExecutor(1, "ledger")
        self._writer: sqlite3.Connection | None = None
        self._reader: sqlite3.Connection | None = None

    async def open(self) -> None:
        await self._in_thread(self._connect)

    async def find(self, probe: Probe) -> list[Filed]:
        lists = {
            "ids": probe.ids,
            "tips": [indexed(probe.owner, tip) for tip in probe.tips],
            "marks": [indexed(probe.owner, mark) for mark in probe.marks],
        }
        arguments = {name: orjson.dumps(values).decode() for name, values in lists.items()}
        with self._faults():
            rows = await self._read(_FIND, {"owner": probe.owner, **arguments})
            return [Filed(unpack_run(body), await self._records(number)) for number, body in rows]

    async def last_edited(self, owner: str, links: Sequence[int]) -> str | None:
        with self._faults():
            rows = await self._read(
                "SELECT runs.id FROM json_each(?) AS probed JOIN records ON link = probed.value "
                "JOIN runs ON number = run WHERE owner = ? "
                "ORDER BY probed.key DESC, updated DESC LIMIT 1",
                (orjson.dumps([indexed(owner, link) for link in links]).decode(), owner),
            )
        return rows[0][0] if rows else None

    async def entries(self, run_id: str) -> dict[int, Entry]:
        with self._faults():
            rows = await self._read(f"SELECT at, body FROM entries WHERE run = {_NUMBER}", [run_id])
            return {at: unpack_entry(body) for at, body in rows}

    async def link(self, owner: str, name: str) -> Link | None:
        with self._faults():
            rows = await self._read("SELECT body FROM links WHERE id = ?", [link_id(owner, name)])
            return unpack_link(rows[0][0]) if rows else None

    async def write(self, changes: Sequence[Change], links: Links) -> dict[tuple[str, str], Record]:
        return await self._in_thread(lambda: self._write(changes, links))

    async def prune(self, settings: LedgerSettings, now: float) -> None:
        while await self._in_thread(lambda: self._prune_some(settings, now)):
            pass

    async def close(self) -> None:
        if self._reader:
            self._reader.close()
        if self._writer:
            await self._in_thread(self._writer.close)
        self._thread.shutdown()

    async def _records(self, number: int) -> dict[str, Record]:
        query = "SELECT slot, body FROM records WHERE run = ? ORDER BY rowid"
        return {slot: unpack_record(body) for slot, body in await self._read(query, [number])}

    async def _read(self, query: str, arguments: Any) -> list[Any]:
        if self._reader is None:
            await self.open()
            self._reader = sqlite_schema.open_for_reading(self.path)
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

    def _connect(self) -> sqlite3.Connection:
        self._writer = self._writer or sqlite_schema.open_for_writing(self.path, LOCK_PATIENCE_S)
        return self._writer

    def _write(self, changes: Sequence[Change], links: Links) -> dict[tuple[str, str], Record]:
        runs = [
            (run.id, run.owner, *run.index(), run.length, run.updated, pack(run))
            for run in (change.run for change in changes)
        ]
        entries = [
            (change.run.id, at, pack(entry))
            for change in changes
            for at, entry in enumerate(change.entries, change.start)
        ]
        with self._connect() as connection:
            connection.executemany(_SAVE_RUN, runs)
            connection.executemany(
                "INSERT OR REPLACE INTO links VALUES (?, ?, ?)",
                [(link_id(*name), time.time(), pack(link)) for name, link in links.items()],
            )
            connection.executemany(
                f"INSERT OR IGNORE INTO entries VALUES ({_NUMBER}, ?, ?)", entries
            )
            return {
                (change.run.id, slot): first
                for change in changes
                for slot, record in change.records.items()
                if (first := _file(connection, change, slot, record))
            }

    def _prune_some(self, settings: LedgerSettings, now: float) -> bool:
        with self._connect() as connection:
            (size,) = connection.execute(
                "SELECT (page_count - freelist_count) * page_size "
                "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            ).fetchone()
            oldest = now - settings.keep_days * 86_400
            too_large = size > settings.max_mb * (1 << 20)
            dropped = connection.execute(
                "DELETE FROM runs WHERE number IN "
                "(SELECT number FROM runs WHERE updated <= ? ORDER BY updated LIMIT ?)",
                (now if too_large else oldest, PRUNED_AT_ONCE),
            ).rowcount
            # A link is of no use once the runs of its time have gone.
            dropped += connection.execute(
                "DELETE FROM links WHERE rowid IN (SELECT rowid FROM links WHERE written < "
                "max(?, coalesce((SELECT min(updated) FROM runs WHERE ?), ?)) LIMIT 1000)",
                (oldest, too_large, now if too_large else oldest),
            ).rowcount
        if dropped:
            connection.executescript("PRAGMA incremental_vacuum")
        return dropped > 0


def _file(
    connection: sqlite3.Connection, change: Change, slot: str, record: Record
) -> Record | None:
    """Writes a record to an empty slot. If the slot is taken, returns what is in it."""
    run = change.run
    link = indexed(run.owner, record.anchor.link) if isinstance(record, Edit) else None
    insert = f"INSERT OR IGNORE INTO records VALUES ({_NUMBER}, ?, ?, ?)"
    if connection.execute(insert, (run.id, slot, link, pack(record))).rowcount:
        return None
    query = f"SELECT body FROM records WHERE run = {_NUMBER} AND slot = ?"
    first: Record = unpack_record(connection.execute(query, (run.id, slot)).fetchone()[0])
    return first
