"""The SQLite ledger's tables, and how its file is opened."""

import sqlite3
from pathlib import Path

from loopwarden.ledger.sqlite import indexing
from loopwarden.ledger.store import FORMAT, UnknownFormat, too_new

APPLICATION_ID = 0x4C57_4C47  # "LWLG"

# One script for each format. A file of format n is brought up to date by the scripts after it.
MIGRATIONS = (
    """
    CREATE TABLE runs (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, owner TEXT NOT NULL,
        tip INTEGER, mark INTEGER, length INTEGER NOT NULL, updated REAL NOT NULL,
        body BLOB NOT NULL
    );
    CREATE INDEX runs_by_tip ON runs (tip, updated);
    CREATE INDEX runs_by_mark ON runs (mark, updated) WHERE mark IS NOT NULL;
    CREATE INDEX runs_by_age ON runs (updated);
    CREATE TABLE entries (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, at INTEGER NOT NULL,
        body BLOB NOT NULL, PRIMARY KEY (run, at)
    );
    CREATE TABLE records (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, slot TEXT NOT NULL,
        link INTEGER, body BLOB NOT NULL, PRIMARY KEY (run, slot)
    );
    CREATE INDEX edits_by_link ON records (link) WHERE link IS NOT NULL;
    CREATE TABLE passages (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE, at INTEGER NOT NULL,
        written REAL NOT NULL, body BLOB NOT NULL, PRIMARY KEY (run, at)
    );
    CREATE INDEX passages_by_age ON passages (written);
    CREATE TABLE open_holds (
        id TEXT PRIMARY KEY, run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE
    );
    CREATE TABLE accounts (
        id TEXT PRIMARY KEY, written REAL NOT NULL, body BLOB NOT NULL
    ) WITHOUT ROWID;
    CREATE TABLE links (id TEXT PRIMARY KEY, written REAL NOT NULL, body BLOB NOT NULL);
    CREATE INDEX links_by_age ON links (written);
    """,
)


def open_for_writing(path: Path, patience_s: float) -> sqlite3.Connection:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)  # SQLite gives its journal files the same mode.
    connection = sqlite3.connect(path, timeout=patience_s, check_same_thread=False)
    try:
        _migrate(connection, path)
        # In WAL mode, NORMAL loses nothing when the process is killed, only when the machine is.
        # A statement of many rows keeps a journal of its own, which must not need a temporary file.
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;"
            "PRAGMA journal_size_limit = 16777216; PRAGMA secure_delete = FAST;"
            "PRAGMA temp_store = MEMORY"
        )
        indexing.create(connection)
    except Exception:
        connection.close()
        raise
    return connection


def open_for_reading(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", timeout=0.02, uri=True)


def format_of(connection: sqlite3.Connection, path: Path) -> int:
    """0 for an empty file. Raises `UnknownFormat`."""
    (application,) = connection.execute("PRAGMA application_id").fetchone()
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    (tables,) = connection.execute("SELECT count(*) FROM sqlite_master").fetchone()
    if tables and application != APPLICATION_ID:
        raise UnknownFormat(f"{path} is another program's database. Choose another --store.")
    if version > FORMAT:
        raise UnknownFormat(too_new(str(path), version))
    return int(version)


def _migrate(connection: sqlite3.Connection, path: Path) -> None:
    version = format_of(connection, path)
    for number, script in enumerate(MIGRATIONS[version:], version + 1):
        connection.executescript(
            f"PRAGMA auto_vacuum = INCREMENTAL; BEGIN IMMEDIATE; {script}; "
            f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number}; COMMIT"
        )
