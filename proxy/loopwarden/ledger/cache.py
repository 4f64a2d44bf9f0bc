"""Caches the runs that this process has open, and the links that it has made."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from random import randrange

from cachetools import LRUCache
from msgspec import msgpack
from msgspec.structs import replace

from loopwarden.dialects.bookmarks import Known
from loopwarden.ledger import footprints
from loopwarden.ledger.store import MOST_CANDIDATES
from loopwarden.supervision.links import Link
from loopwarden.supervision.records import Record
from loopwarden.supervision.runs import Probe, Run, all_indexed
from loopwarden.supervision.supervisor import Supervisor
from loopwarden.telemetry.metrics import Metrics
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.history import Place
from loopwarden.trajectory.packing import Decode, packed
from loopwarden.trajectory.prompts import Author
from loopwarden.trajectory.transcript import TASK, Passage
from loopwarden.trajectory.usage import NOTHING, Spend

LINK_BYTES = 16 << 20

IDLE_S = 600.0
"""A run that has sent nothing for this long is the first to be dropped."""
LEAST_UNPACKED = 0.05
"""Of the cache. The latest runs stay unpacked, however many have finished before them."""
MOST_UNPACKED = 0.5
"""Of the cache. Python keeps the memory of small objects, and packed runs cannot use it again."""
SAMPLED = 4
"""A run is dropped when this many in a row have no watchers to give up. To look at all would take
them from the few live runs, and keep the many that have finished."""
OVERRUN = 1.25
"""How far the cache grows past its limit before it drops a run that the store does not have yet."""

_ENTRIES: Decode[Entry] = msgpack.Decoder(tuple[Entry, ...]).decode
_PLACES: Decode[Place | None] = msgpack.Decoder(tuple[Place | None, ...]).decode


@dataclass(slots=True, eq=False)
class OpenRun:
    run: Run
    records: dict[str, Record] = field(default_factory=dict)
    entries: Sequence[Entry] = ()
    """The run's latest entries: all of them, unless the store could not give the earlier ones."""
    accepted: bool = False
    """Whether its key is listed, or an upstream has taken it. Until then, nothing is stored."""
    saved: int = 0
    """How many of the run's entries the store has."""
    unsaved: dict[str, Record] = field(default_factory=dict)
    passages: dict[int, Passage] = field(default_factory=dict)
    """Transcript that is still to be written, by position."""
    spend: Spend = NOTHING
    resends: int = 0
    """How often its latest request has come again."""
    connections: int = 0
    """How many of its requests this process has open."""
    has_twins: bool = False
    """Whether its latest request was like that of another run."""
    traced: bool = False
    """Whether its place among sub-agents has been settled."""
    supervisor: Supervisor | None = None
    basis: object = None
    """What the supervisor was made from."""
    dropped: set[str] = field(default_factory=set)
    """The slots of the edits that have been counted as dropped."""
    proofs: tuple[bytes, ...] = ()
    """The latest ids and signatures that a refreshed token could show for it."""
    unused_proofs: list[int] = field(default_factory=lambda: [0, 0])
    """How many replies, without calls and with, have given proofs since one last came back."""
    listeners: list[Callable[[], None]] = field(default_factory=list)
    """Each is called when the run may have a new record."""
    known: Known | None = None
    """Its latest request as it was read, for the next to go on from."""
    scale: footprints.Scale = field(default_factory=footprints.Scale)
    size: int = 0
    indexed_by: set[int] = field(default_factory=set)
    """This and `size` are as the cache has last filed it."""

    @property
    def is_unwritten(self) -> bool:
        return self.accepted and (self.saved < self.run.length or bool(self.unsaved))

    def announce(self) -> None:
        for listener in self.listeners:
            listener()

    def footprint(self) -> int:
        scale = self.scale
        scale.add_entries(self.entries)
        scale.add_records(self.records.values())
        per_entry = scale.entry_bytes // max(1, scale.entries)
        size = footprints.RUN + scale.record_bytes + footprints.of_all(self.entries, per_entry)
        if self.supervisor:
            size += footprints.WATCHERS + scale.watcher_bytes
        if self.known:
            size += footprints.of_all(self.known.history.places, footprints.PLACE)
        if self.known and self.run.rejoined:  # Its request has entries of its own.
            size += footprints.of_all(self.known.history.entries, per_entry)
        if not self.accepted:  # Its transcript may never be written.
            size += footprints.of_passages(self.passages.values())
        return size

    def pack(self) -> None:
        entries, self.entries = self.entries, packed(self.entries, _ENTRIES)
        if self.known:
            history = self.known.history
            is_shared = history.entries is entries
            self.known.history = replace(
                history,
                entries=self.entries if is_shared else packed(history.entries, _ENTRIES),
                places=packed(history.places, _PLACES),
            )

    def is_proved_by(self, request: bytes) -> bool:
        return any(proof in request for proof in self.proofs)

    @property
    def lost(self) -> int:
        return self.run.length - len(self.entries)

    def add_passages(self, passages: Sequence[Passage | None], at: int) -> None:
        """They belong to the entries that end at `at`."""
        for position, passage in enumerate(passages, at - len(passages)):
            if passage is None:
                continue
            self.passages[position] = passage
            if passage.text and self.entries[position - self.lost].author is Author.PERSON:
                self.passages.setdefault(TASK, passage)


def link_cache() -> LRUCache[tuple[str, str], Link]:
    """Makes a cache of links by owner and id, bounded in bytes."""
    return LRUCache(LINK_BYTES, lambda link: min(LINK_BYTES, footprints.of_link(link)))


class RunCache:
    """Finds open runs by id, tip or latest mark, and keeps them within `limit` bytes.

    To make room it drops idle runs. Live ones are packed, then unwatched, and only then dropped.
    """

    def __init__(self, limit: int, metrics: Metrics) -> None:
        self.limit = limit
        self.size = 0
        self._runs: OrderedDict[str, OpenRun] = OrderedDict()
        self._index: dict[int, dict[str, OpenRun]] = {}
        self._unpacked: OrderedDict[str, OpenRun] = OrderedDict()
        self._unpacked_size = 0
        self.misses = metrics.cache_misses
        self._evictions = metrics.cache_evictions
        metrics.cache_bytes.set_function(lambda: self.size)

    def __iter__(self) -> Iterator[OpenRun]:
        return iter(self._runs.values())

    def get(self, run_id: str) -> OpenRun | None:
        return self._runs.get(run_id)

    def find(self, probe: Probe) -> dict[str, OpenRun]:
        found = {run_id: self._runs[run_id] for run_id in probe.ids if run_id in self._runs}
        for value in all_indexed(probe.owner, (*probe.tips, *probe.marks)):
            if sharers := self._index.get(value):
                found.update(islice(reversed(sharers.items()), MOST_CANDIDATES))
        return {run_id: one for run_id, one in found.items() if one.run.owner == probe.owner}

    def put(self, opened: OpenRun, run: Run) -> None:
        """Keeps `opened`, now at `run`."""
        self.remove(run.id)
        opened.run = run
        opened.size = opened.footprint()
        opened.indexed_by = set(filter(None, run.index()))
        self._runs[run.id] = self._unpacked[run.id] = opened
        self.size += opened.size
        self._unpacked_size += opened.size
        for value in opened.indexed_by:
            self._index.setdefault(value, {})[run.id] = opened
        while self.size > self.limit and self._make_room(opened):
            pass
        while self._has_unpacked(MOST_UNPACKED):
            self._pack_oldest()

    def remove(self, run_id: str) -> None:
        opened = self._runs.pop(run_id, None)
        if opened is None:
            return
        self.size -= opened.size
        if self._unpacked.pop(run_id, None):
            self._unpacked_size -= opened.size
        for value in opened.indexed_by:
            sharers = self._index[value]
            del sharers[run_id]
            if not sharers:
                del self._index[value]

    def _make_room(self, latest: OpenRun) -> bool:
        """Frees some memory, unless only runs that are in use or unwritten are left."""
        oldest = next(iter(self._runs.values()))
        is_idle = latest.run.updated - oldest.run.updated > IDLE_S and not oldest.connections
        if is_idle:
            self._drop(oldest, "idle")
        elif self._has_unpacked(LEAST_UNPACKED):
            self._pack_oldest()
        else:
            return self._evict_at_random(latest)
        return True

    def _has_unpacked(self, share: float) -> bool:
        return len(self._unpacked) > 1 and self._unpacked_size > self.limit * share

    def _evict_at_random(self, latest: OpenRun) -> bool:
        """Picks a packed run. Agents take turns, so the oldest is the next to be needed."""
        skipped = randrange(max(1, len(self._runs) - len(self._unpacked)))
        runs = chain(islice(self._runs.values(), skipped, None), self._runs.values())
        free = (one for one in runs if not one.connections and one is not latest)
        sample = list(islice(free, SAMPLED))
        if watched := next((one for one in sample if one.supervisor), None):
            self._unwatch(watched)
            return True
        is_pressed = self.size > self.limit * OVERRUN
        for one in chain(sample, free):
            if is_pressed or not one.is_unwritten:
                self._drop(one, "dropped")
                return True
        return False

    def _pack_oldest(self) -> None:
        _, opened = self._unpacked.popitem(last=False)
        self._unpacked_size -= opened.size
        opened.pack()
        self._weigh_again(opened)
        self._evictions["packed"].inc()

    def _unwatch(self, opened: OpenRun) -> None:
        """Lets the watchers' state go. Making it anew costs less than reading a history whole."""
        opened.supervisor = None
        self._weigh_again(opened)
        self._evictions["unwatched"].inc()

    def _weigh_again(self, opened: OpenRun) -> None:
        change = opened.footprint() - opened.size
        opened.size += change
        self.size += change
        if opened.run.id in self._unpacked:
            self._unpacked_size += change

    def _drop(self, opened: OpenRun, kind: str) -> None:
        self.remove(opened.run.id)
        self._evictions[kind].inc()
