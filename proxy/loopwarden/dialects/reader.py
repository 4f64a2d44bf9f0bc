"""Reads a request's history at a cost that follows what is new in it."""

import re
from collections.abc import Sequence

from cachetools import LRUCache
from xxhash import xxh3_64

from loopwarden.dialects.base import Dialect, Items
from loopwarden.dialects.bodies import dump_quickly
from loopwarden.trajectory.attempts import AttemptReader
from loopwarden.trajectory.history import History, Reading, extend
from loopwarden.trajectory.text import fingerprint

CACHED_ENTRIES = 50_000


class Reader:
    """Keeps each history under a hash of its items, to be extended by the run's next request."""

    def __init__(self) -> None:
        self._attempts = AttemptReader()
        self._histories: LRUCache[int, History] = LRUCache(
            CACHED_ENTRIES, lambda history: min(len(history.entries) + 1, CACHED_ENTRIES)
        )

    def reading(self, key: str, patterns: Sequence[re.Pattern[str]]) -> Reading:
        return Reading(self._attempts, key, patterns)

    def read(self, dialect: Dialect, items: Items, reading: Reading) -> History:
        scope = fingerprint(f"{dialect.name} {reading.key} {[p.pattern for p in reading.patterns]}")
        split = _last_reply(dialect, items)
        # Each list is hashed without its brackets, so that the two halves hash as the whole does.
        digest = xxh3_64(memoryview(dump_quickly(items[:split]))[1:-1], scope)
        before = None
        if split:
            before = self._histories.pop(digest.intdigest(), None)
            digest.update(b",")
        digest.update(memoryview(dump_quickly(items[split:]))[1:-1])
        start = 0 if before is None else split
        history = extend(before or History(), dialect.read(items, start, len(items)), reading)
        self._histories[digest.intdigest()] = history
        return history


def _last_reply(dialect: Dialect, items: Items) -> int:
    starts = (index for index in range(len(items) - 1, 0, -1) if dialect.starts_reply(items, index))
    return next(starts, 0)
