"""The SQLite ledger's index of tallies.

It holds nothing that the other tables do not, so it is no part of the format: it is made for any
file that lacks it. Triggers note which runs have changed, whichever release writes to them.
"""

import sqlite3
from contextlib import suppress

import msgspec

from loopwarden.ledger import store as stored
from loopwarden.supervision.runs import StoredRun
from loopwarden.supervision.tallies import tally_of
from loopwarden.trajectory.usage import NOTHING

_CREATE = """
    BEGIN IMMEDIATE;
    CREATE TABLE tallies (
        run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE, started REAL NOT NULL,
        body BLOB NOT NULL
    );
    CREATE INDEX tallies_by_start ON tallies (started);
    CREATE TABLE unindexed (run INTEGER PRIMARY KEY);
    CREATE TRIGGER run_added AFTER INSERT ON runs BEGIN
        INSERT INTO unindexed VALUES (new.number) ON CONFLICT DO NOTHING;
    END;
    CREATE TRIGGER run_changed AFTER UPDATE ON runs BEGIN
        INSERT INTO unindexed VALUES (new.number) ON CONFLICT DO NOTHING;
    END;
    CREATE TRIGGER run_spent AFTER INSERT ON accounts BEGIN
        INSERT INTO unindexed SELECT number FROM runs WHERE id = new.id ON CONFLICT DO NOTHING;
    END;
    INSERT INTO unindexed SELECT number FROM runs;
    COMMIT;
"""

_CHANGED = """
    SELECT run, runs.body, accounts.body FROM unindexed
    LEFT JOIN runs ON number = run LEFT JOIN accounts ON accounts.id = runs.id
    ORDER BY run DESC LIMIT ?
"""

PAGE = """
    SELECT started, run, body FROM tallies WHERE (started, run) > (?, ?) AND started < ?
    ORDER BY started, run LIMIT ?
"""

BY_ID = """
    SELECT id, tallies.body FROM runs JOIN tallies ON run = number
    WHERE id IN (SELECT value FROM json_each(?))
"""


def create(connection: sqlite3.Connection) -> None:
    if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'tallies'").fetchone():
        connection.executescript(_CREATE)


def index(connection: sqlite3.Connection) -> bool:
    """Tallies some of the runs that have changed. Returns whether there may be more."""
    if not connection.execute("SELECT 1 FROM unindexed").fetchone():
        return False
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        changed = connection.execute(_CHANGED, [stored.INDEXED_AT_ONCE]).fetchall()
        for number, run, spend in changed:
            connection.execute("DELETE FROM unindexed WHERE run = ?", [number])
            if run:
                with suppress(msgspec.DecodeError):  # One damaged run must not stop the index.
                    _tally(connection, number, run, spend)
    return len(changed) == stored.INDEXED_AT_ONCE


def _tally(connection: sqlite3.Connection, number: int, run: bytes, spend: bytes | None) -> None:
    rows = connection.execute("SELECT slot, body FROM records WHERE run = ?", [number])
    records = {slot: stored.unpack_record(body) for slot, body in rows}
    spent = stored.unpack_spend(spend) if spend else NOTHING
    tally = tally_of(StoredRun(stored.unpack_run(run), records, spent))
    row = number, tally.started, stored.pack(tally)
    connection.execute("INSERT OR REPLACE INTO tallies VALUES (?, ?, ?)", row)
