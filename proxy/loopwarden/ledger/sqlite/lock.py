"""Keeps a second server away from a SQLite ledger, since each would count and decide alone.

The lock is SQLite's own, on an empty file beside the ledger. So the ledger stays open to readers,
and the system lets go of the lock however the process ends.
"""

import sqlite3
from pathlib import Path

from loopwarden.ledger.store import InUse

PATIENCE_S = 3.0
"""For a server that has just been told to stop."""


def acquire(ledger: Path) -> sqlite3.Connection:
    """Returns a connection that holds the lock until it is closed, or raises `InUse`."""
    path = Path(f"{ledger.resolve()}-lock")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        path.touch(mode=0o600)
    connection = sqlite3.connect(path, timeout=PATIENCE_S, check_same_thread=False)
    try:
        connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        connection.close()
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        raise InUse(
            f"Another Loopwarden is serving from {ledger}. Two would each spend the whole of a "
            "budget, and miss each other's stops. Wait for it to end, choose another --store, "
            "or have both share Redis."
        ) from None
    return connection
