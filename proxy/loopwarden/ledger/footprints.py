"""Estimates the resident bytes of what is cached. A test holds the figures to what is measured."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from loopwarden.ledger.store import pack
from loopwarden.supervision.links import Link
from loopwarden.supervision.records import Record
from loopwarden.trajectory.entries import Attempt, Entry
from loopwarden.trajectory.packing import Packed
from loopwarden.trajectory.transcript import Passage

RUN = 3_000
"""A run that has only been looked up."""
WATCHERS = 27_000
"""Whatever the number of steps: their own state, and the latest steps."""
PLACE = 130
"""Where an entry lies in its request."""

_ENTRY = 480
_ATTEMPT = 1_350
_PROSE = 220
_WATCHED = 640
"""What the watchers keep of an attempt, beside its lines."""
_BLOCK = 60
_RECORD = 700
_PASSAGE = 400
_LINK = 900


@dataclass(slots=True)
class Scale:
    """Weighs a run's entries and records, each only once, since both only grow."""

    entries: int = 0
    entry_bytes: int = 0
    watcher_bytes: int = 0
    records: int = 0
    record_bytes: int = 0

    def add_entries(self, entries: Sequence[Entry]) -> None:
        if len(entries) < self.entries:
            self.entries = self.entry_bytes = self.watcher_bytes = 0
        if len(entries) == self.entries:
            return
        for entry in entries[self.entries :]:
            self.entry_bytes += _ENTRY + (_ATTEMPT if entry.caption else 0)
            for attempt in entry.attempts:
                hashes = _hashes(attempt)
                self.entry_bytes += _ATTEMPT + _PROSE * len(attempt.prose) + hashes
                self.watcher_bytes += _WATCHED + hashes
        self.entries = len(entries)

    def add_records(self, records: Collection[Record]) -> None:
        if len(records) != self.records:
            self.records = len(records)
            self.record_bytes = sum(_RECORD + len(pack(record)) for record in records)


def of_all(values: Sequence[object], each: int) -> int:
    """`each` is the size of a value that is not packed."""
    if isinstance(values, Packed):
        blocks = sum(map(len, values.blocks)) + _BLOCK * len(values.blocks)
        return blocks + each * len(values.tail)
    return each * len(values)


def of_passages(passages: Collection[Passage]) -> int:
    return sum(_PASSAGE + len(pack(passage)) for passage in passages)


def of_link(link: Link) -> int:
    return _LINK + sum(map(len, (link.said, link.withheld, link.unsent, link.taken)))


def _hashes(attempt: Attempt) -> int:
    return len(attempt.words) + (len(attempt.result.lines) if attempt.result else 0)
