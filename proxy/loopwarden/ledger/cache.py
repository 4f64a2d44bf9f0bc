"""Caches the runs that this process has open, and the links that it has made."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from cachetools import LRUCache

from loopwarden.ledger.store import MOST_CANDIDATES
from loopwarden.supervision.records import Link, Record
from loopwarden.supervision.runs import Probe, Run, indexed
from loopwarden.supervision.supervisor import Supervisor
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.prompts import Author
from loopwarden.trajectory.transcript import TASK, Passage
from loopwarden.trajectory.usage import NOTHING, Spend

MOST_ENTRIES = 30_000
LINK_BYTES = 16 << 20
_WEIGHT_OF_A_RUN = 4  # An open run takes about as much memory as this many entries.
_WEIGHT_OF_A_LINK = 900  # Bytes beside its texts: the link, its ids and its place in the cache.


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

    def footprint(link: Link) -> int:
        texts = (link.said, link.withheld, link.unsent, link.taken)
        return min(LINK_BYTES, _WEIGHT_OF_A_LINK + sum(map(len, texts)))

    return LRUCache(LINK_BYTES, footprint)


class RunCache:
    """Finds open runs by id, tip or latest mark, and drops the least recently used."""

    def __init__(self) -> None:
        self._runs: OrderedDict[str, OpenRun] = OrderedDict()
        self._index: dict[int, dict[str, OpenRun]] = {}
        self._weight = 0

    def __iter__(self) -> Iterator[OpenRun]:
        return iter(self._runs.values())

    def get(self, run_id: str) -> OpenRun | None:
        return self._runs.get(run_id)

    def find(self, probe: Probe) -> dict[str, OpenRun]:
        found = {run_id: self._runs[run_id] for run_id in probe.ids if run_id in self._runs}
        for value in (*probe.tips, *probe.marks):
            if sharers := self._index.get(indexed(probe.owner, value)):
                found.update(islice(reversed(sharers.items()), MOST_CANDIDATES))
        return {run_id: one for run_id, one in found.items() if one.run.owner == probe.owner}

    def put(self, opened: OpenRun, run: Run) -> None:
        """Keeps `opened`, now at `run`."""
        self.remove(run.id)
        opened.run = run
        self._runs[run.id] = opened
        self._weight += run.length + _WEIGHT_OF_A_RUN
        for value in filter(None, run.index()):
            self._index.setdefault(value, {})[run.id] = opened
        while self._weight > MOST_ENTRIES and len(self._runs) > 1:
            self.remove(next(iter(self._runs)))

    def remove(self, run_id: str) -> None:
        opened = self._runs.pop(run_id, None)
        if opened is None:
            return
        self._weight -= opened.run.length + _WEIGHT_OF_A_RUN
        for value in set(filter(None, opened.run.index())):
            sharers = self._index[value]
            del sharers[run_id]
            if not sharers:
                del self._index[value]
