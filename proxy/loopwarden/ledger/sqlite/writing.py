"""Every write to the SQLite ledger. These run in its one thread."""

import sqlite3
import time
from collections.abc import Iterable, Sequence
from itertools import chain

import orjson

from loopwarden.config.settings import Settings
from loopwarden.ledger.store import DAY_S, Batch, link_id, pack, unpack_record, unpack_spend
from loopwarden.supervision.records import Decision, Hold, Record
from loopwarden.supervision.runs import Run, indexed
from loopwarden.trajectory.edits import Edit
from loopwarden.trajectory.usage import NOTHING

NUMBER = "(SELECT number FROM runs WHERE id = ?)"
BALANCES = "SELECT id, body FROM accounts WHERE id IN (SELECT value FROM json_each(?))"

RUNS_PRUNED_AT_ONCE = 50
ROWS_PRUNED_AT_ONCE = 1_000
ROWS_INSERTED_AT_ONCE = 256

_SAVE_RUNS = """
    INSERT INTO runs (id, owner, tip, mark, length, updated, body) VALUES {rows}
    ON CONFLICT (id) DO UPDATE SET owner = excluded.owner, tip = excluded.tip, mark = excluded.mark,
        length = excluded.length, updated = excluded.updated, body = excluded.body
    WHERE excluded.length >= length
"""
_SAVE_ENTRIES = """
    INSERT OR IGNORE INTO entries SELECT number, column2, column3
    FROM (VALUES {rows}) CROSS JOIN runs ON id = column1
"""
_SAVE_PASSAGES = """
    INSERT OR IGNORE INTO passages SELECT number, column2, column3, column4
    FROM (VALUES {rows}) CROSS JOIN runs ON id = column1
"""


def as_json(values: Iterable[object]) -> str:
    """Spells a list for SQLite's `json_each`."""
    return orjson.dumps(list(values)).decode()


def write(connection: sqlite3.Connection, batch: Batch) -> dict[tuple[str, str], Record]:
    now, changes = time.time(), batch.changes
    rows: dict[str, list[tuple[object, ...]]] = {
        _SAVE_RUNS: [
            (run.id, run.owner, *run.index(), run.length, run.updated, pack(run))
            for run in (change.run for change in changes)
        ],
        _SAVE_ENTRIES: [
            (change.run.id, at, pack(entry))
            for change in changes
            for at, entry in enumerate(change.entries, change.start)
        ],
        _SAVE_PASSAGES: [
            (change.run.id, at, now, pack(passage))
            for change in changes
            for at, passage in change.passages.items()
        ],
        "INSERT OR REPLACE INTO links VALUES {rows}": [
            (link_id(*name), now, pack(link)) for name, link in batch.links.items()
        ],
    }
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for statement, values in rows.items():
            _insert(connection, statement, values)
        if batch.spent:
            _add_spend(connection, batch, now)
        return {
            (change.run.id, slot): first
            for change in changes
            for slot, record in change.records.items()
            if (first := _save_record(connection, change.run, slot, record))
        }


def prune(connection: sqlite3.Connection, settings: Settings, now: float) -> bool:
    """Drops a little at a time, so that no write waits long. Returns whether there may be more."""
    oldest = now - settings.ledger.keep_days * DAY_S
    with connection:
        (size,) = connection.execute(
            "SELECT (page_count - freelist_count) * page_size "
            "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        ).fetchone()
        too_large = size > settings.ledger.max_mb * (1 << 20)
        gone = connection.execute(
            "DELETE FROM runs WHERE number IN "
            "(SELECT number FROM runs WHERE updated <= ? ORDER BY updated LIMIT ?) RETURNING id",
            (now if too_large else oldest, RUNS_PRUNED_AT_ONCE),
        ).fetchall()
        connection.executemany("DELETE FROM accounts WHERE id = ?", gone)
        # A link is of no use once the runs of its time have gone.
        (first,) = connection.execute(
            "SELECT coalesce(min(updated), ?) FROM runs", [now]
        ).fetchone()
        texts = settings.transcripts
        expiry = {
            "links": first if too_large else oldest,
            "passages": now - texts.days * DAY_S if texts.limit else now,
        }
        dropped = len(gone) + sum(
            connection.execute(
                f"DELETE FROM {table} WHERE rowid IN "
                f"(SELECT rowid FROM {table} WHERE written < ? LIMIT ?)",
                (before, ROWS_PRUNED_AT_ONCE),
            ).rowcount
            for table, before in expiry.items()
        )
        if not dropped:
            connection.execute("DELETE FROM accounts WHERE written < ?", [min(oldest, now - DAY_S)])
    if dropped:
        connection.executescript("PRAGMA incremental_vacuum")
    return dropped > 0


def _insert(
    connection: sqlite3.Connection, statement: str, rows: Sequence[Sequence[object]]
) -> None:
    """Inserts many rows with each statement.

    `executemany` gives up the GIL for every row. A busy event loop is slow to give it back, and
    the writes would fall ever further behind.
    """
    start = 0
    while left := len(rows) - start:
        # With powers of two, few statements have to be prepared and kept.
        count = min(1 << (left.bit_length() - 1), ROWS_INSERTED_AT_ONCE)
        row = f"({', '.join('?' * len(rows[0]))})"
        values = list(chain.from_iterable(rows[start : start + count]))
        connection.execute(statement.format(rows=", ".join([row] * count)), values)
        start += count


def _add_spend(connection: sqlite3.Connection, batch: Batch, now: float) -> None:
    rows = connection.execute(BALANCES, [as_json(batch.spent)])
    balances = {account: unpack_spend(body) for account, body in rows}
    _insert(
        connection,
        "INSERT OR REPLACE INTO accounts VALUES {rows}",
        [(name, now, pack(balances.get(name, NOTHING) + one)) for name, one in batch.spent.items()],
    )


def _save_record(
    connection: sqlite3.Connection, run: Run, slot: str, record: Record
) -> Record | None:
    """Writes a record to an empty slot. If the slot is taken, returns what is in it."""
    link = indexed(run.owner, record.anchor.link) if isinstance(record, Edit) else None
    insert = f"INSERT OR IGNORE INTO records VALUES ({NUMBER}, ?, ?, ?)"
    if not connection.execute(insert, (run.id, slot, link, pack(record))).rowcount:
        query = f"SELECT body FROM records WHERE run = {NUMBER} AND slot = ?"
        first: Record = unpack_record(connection.execute(query, (run.id, slot)).fetchone()[0])
        return first
    if isinstance(record, Hold):
        connection.execute(f"INSERT INTO open_holds VALUES (?, {NUMBER})", (record.id, run.id))
    elif isinstance(record, Decision):
        connection.execute("DELETE FROM open_holds WHERE id = ?", [record.hold])
    return None
