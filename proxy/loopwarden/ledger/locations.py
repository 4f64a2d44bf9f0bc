"""Finds the store that `--store` names."""

from pathlib import Path

from platformdirs import user_state_path

from loopwarden.ledger.sqlite.store import SqliteStore
from loopwarden.ledger.store import Store


class BadLocation(Exception):
    """The message does not quote a URL, which may hold a password."""


def store_at(location: str | None, *, read_only: bool = False) -> Store:
    if location and "://" in location:
        return _redis(location)
    path = Path(location).expanduser() if location else user_state_path("loopwarden") / "ledger.db"
    return SqliteStore(path, to_serve=not read_only, read_only=read_only)


def _redis(url: str) -> Store:
    try:
        from loopwarden.ledger.redis.store import RedisStore

        return RedisStore(url)
    except ImportError:
        raise BadLocation(
            "A Redis ledger needs the `redis` extra: pip install '.[redis]'"
        ) from None
    except ValueError:
        raise BadLocation(
            "--store must be a path, or a valid redis:// or rediss:// URL "
            "with its password percent-encoded."
        ) from None
