"""What a store provides, and how values are spelled in any of them."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from hashlib import sha256
from typing import ClassVar

from msgspec import msgpack

from loopwarden.config.settings import Settings
from loopwarden.ledger.sieve import Sieve, Sifted
from loopwarden.supervision.links import Link
from loopwarden.supervision.records import Record
from loopwarden.supervision.runs import Probe, Run, StoredRun
from loopwarden.supervision.tallies import Tally
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.text import encode
from loopwarden.trajectory.transcript import Passage
from loopwarden.trajectory.usage import Spend

FORMAT = 1
"""Raise this, and add a migration, when a released ledger would no longer be read rightly."""

DAY_S = 86_400

MOST_CANDIDATES = 32
"""Of the runs that share a tip or a mark, only this many of the latest are considered."""

INDEXED_AT_ONCE = 200
TALLIES_AT_ONCE = 1_000
"""Agents' requests wait while a page of this many is added up."""

pack = msgpack.Encoder().encode
unpack_run = msgpack.Decoder(Run).decode
unpack_entry = msgpack.Decoder(Entry).decode
unpack_passage = msgpack.Decoder(Passage).decode
unpack_spend = msgpack.Decoder(Spend).decode
unpack_link = msgpack.Decoder(Link).decode
unpack_record = msgpack.Decoder(Record).decode
unpack_tally = msgpack.Decoder(Tally).decode
unpack_tallies = msgpack.Decoder(list[Tally]).decode

Links = Mapping[tuple[str, str], Link]
"""By owner and id."""


class StoreError(Exception):
    """The store cannot be used at the moment. The message says why, and holds no secret."""


class InUse(StoreError):
    """Another process serves from a store that cannot be shared."""


class UnknownFormat(Exception):
    """The store was written by a later release, or by another program. It is left untouched."""


@dataclass(frozen=True, slots=True)
class Change:
    """What has happened to one run since it was last written."""

    run: Run
    start: int
    """The position in the run of the first of `entries`."""
    entries: Sequence[Entry]
    records: Mapping[str, Record]
    passages: Mapping[int, Passage]


@dataclass(frozen=True, slots=True)
class Batch:
    """What is written at once."""

    changes: Sequence[Change]
    links: Links
    spent: Mapping[str, Spend]
    """To be added to each account: a run's id, or the name from `day_account`."""
    settings: Settings
    receipt: tuple[str, int] = ("", 1)
    """A writer, and its number for `spent`. Where a failed write can arrive, each counts once."""
    floors: Mapping[str, Spend] = field(default_factory=dict)
    """What these accounts held at least, before a shared store lost them."""

    def run_ids(self) -> set[str]:
        """Those of the runs that it changes, or whose accounts it does."""
        accounts = (name for name in (*self.spent, *self.floors) if ":" not in name)
        return {*accounts, *(change.run.id for change in self.changes)}


class Store(ABC):
    """Keeps runs, records, links and spend. Every method may raise `StoreError`."""

    shared: ClassVar[bool]
    """Whether other replicas write to it, so that a cached run may be out of date."""
    losses = 0
    """How often a write has found that earlier ones are gone."""

    @abstractmethod
    async def open(self) -> None:
        """Connects, or raises `UnknownFormat`. After a `StoreError`, later calls try again."""

    @abstractmethod
    async def find(self, probe: Probe) -> list[StoredRun]:
        """The owner's runs that have one of the ids, and its unnamed ones with a tip or a mark."""

    @abstractmethod
    async def last_edited(self, owner: str, links: Sequence[int]) -> str | None:
        """The run that made an edit at the latest of these links that has one."""

    @abstractmethod
    async def entries(self, run_id: str) -> dict[int, Entry]:
        """A run's entries, by position."""

    @abstractmethod
    async def get(self, run_id: str) -> StoredRun | None:
        """The run with this id, whoever owns it."""

    @abstractmethod
    async def latest(self, before: float, count: int) -> list[Run]:
        """The runs whose last request came before that time, the latest first."""

    @abstractmethod
    async def sift(self, sieve: Sieve, before: float, count: int) -> Sifted:
        """Those of `latest` that pass. Runs of one time are looked at together, past `count`."""

    @abstractmethod
    async def held_runs(self) -> list[str]:
        """The ids of the runs that have a hold with no decision."""

    async def versions(self, run_ids: Sequence[str]) -> list[int]:
        """For each run, a number that changes when it gains a record, or is lost."""
        runs = [await self.get(run_id) for run_id in run_ids]
        return [1 + len(stored.records) if stored else 0 for stored in runs]

    @abstractmethod
    async def passages(self, run_id: str) -> dict[int, Passage]:
        """A run's transcript, by position."""

    @abstractmethod
    async def tasks(self, run_ids: Sequence[str]) -> dict[str, str]: ...

    @abstractmethod
    async def spend(self, accounts: Sequence[str]) -> dict[str, Spend]: ...

    @abstractmethod
    async def link(self, owner: str, name: str) -> Link | None: ...

    @abstractmethod
    async def write(self, batch: Batch) -> dict[tuple[str, str], Record]:
        """Writes a batch. Returns, by run and slot, the earlier records that kept their slots."""

    @abstractmethod
    async def index(self, settings: Settings) -> bool:
        """Tallies some of the runs that have changed. Returns whether there may be more."""

    @abstractmethod
    def tallies(self, since: float, until: float) -> AsyncIterator[list[Tally]]:
        """Those of the runs that started from `since` up to `until`, a page at a time."""

    @abstractmethod
    async def tallies_of(self, run_ids: Sequence[str]) -> list[Tally]: ...

    @abstractmethod
    async def prune(self, settings: Settings, now: float) -> None:
        """Drops what is too old, or too much."""

    @abstractmethod
    async def close(self) -> None: ...


def link_id(owner: str, name: str) -> str:
    """Makes a link's key, of a fixed length and alphabet whatever a client has sent."""
    return sha256(encode(f"{owner} {name}")).hexdigest()[:32]


def day_account(owner: str, now: float) -> str:
    """Names the account of what one key spends on one day, in UTC."""
    return f"{_date(int(now // DAY_S))}:{owner}"


@lru_cache(2)
def _date(day: int) -> str:
    return f"{datetime.fromtimestamp(day * DAY_S, UTC):%F}"


def too_new(store: str, version: int) -> str:
    return (
        f"{store} has ledger format {version}, and this release reads up to {FORMAT}. "
        "Upgrade Loopwarden, or choose another --store."
    )
