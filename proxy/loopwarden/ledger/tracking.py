"""Finds a request's run, or begins one, and brings it up to that request."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256

from msgspec.structs import replace

from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import StoreError
from loopwarden.supervision import runs
from loopwarden.supervision.records import Record
from loopwarden.supervision.runs import Match, Probe, Run
from loopwarden.trajectory.edits import Edit
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.text import encode

ID_LENGTH = 16


@dataclass(slots=True)
class Arrival:
    """A request, as far as it says which run it belongs to."""

    owner: str
    key: str
    entries: Sequence[Entry]
    now: float
    arrived: float
    """When it began to come in, by the clock that gaps are measured with."""
    name: str = ""
    retry: bool = False
    is_step: bool = True
    """False for a request that only looks at its history. It gets a copy of the run."""

    def probe(self) -> Probe:
        if self.name:  # A client may also send back the id that we gave it.
            return Probe(self.owner, ids=(self.name, named_id(self.owner, self.name)))
        return runs.probe(self.owner, self.entries)


@dataclass(slots=True)
class Position:
    """Where a request stands in its run. The run itself may move on while the request is open."""

    opened: OpenRun
    at: int
    """How many entries the run has at this request."""
    step: int
    trimmed: int
    """How many of the run's steps the request no longer holds."""
    gained: int
    """How many entries the request has added: 0 if it is a resend."""


def named_id(owner: str, name: str) -> str:
    """One name under two keys is two runs."""
    return sha256(encode(f"{owner} {name}")).hexdigest()[:ID_LENGTH]


async def track(ledger: Ledger, arrival: Arrival) -> Position:
    """A healthy request costs at most one read. With the store down, the cache has to do."""
    probe = arrival.probe()
    found = _match(ledger, arrival, probe)
    inherited: dict[str, Record] = {}
    if ledger.store.shared or not _is_next_step(found, arrival):
        with suppress(StoreError):
            await ledger.refresh(probe)
        found = _match(ledger, arrival, probe)
    if _needs_more(found, arrival):
        with suppress(StoreError):
            if found is None:
                inherited = await _edits_of_forebear(ledger, arrival)
            else:
                await ledger.load_entries(found[0])
        # Nothing is awaited from here on, so two copies of a request cannot both be the first.
        found = _match(ledger, arrival, probe)
    opened, match = found or _begin(arrival, inherited)
    return _advance(ledger, opened, match, arrival)


def note_reply_ended(ledger: Ledger, position: Position, now: float) -> None:
    """Starts the gap before the run's next request, unless that has come already."""
    if position.opened.run.length == position.at:
        ledger.update(position.opened, replied=now)


def _match(ledger: Ledger, arrival: Arrival, probe: Probe) -> tuple[OpenRun, Match] | None:
    candidates = ledger.cache.find(probe)
    known = [opened.run for opened in candidates.values()]
    if not known:
        return None
    if arrival.name:
        match: Match | None = runs.match_named(known[0], arrival.entries, arrival.now)
    else:
        match = runs.match(known, arrival.entries, arrival.now, arrival.retry)
    return (candidates[match.run.id], match) if match else None


def _is_next_step(found: tuple[OpenRun, Match] | None, arrival: Arrival) -> bool:
    return bool(found and found[1].known == runs.previous_length(arrival.entries))


def _needs_more(found: tuple[OpenRun, Match] | None, arrival: Arrival) -> bool:
    if found is None:
        return arrival.entries[-1].step > 0
    opened, match = found
    return opened.lost > 0 and (opened.run.rejoined or not match.exact)


async def _edits_of_forebear(ledger: Ledger, arrival: Arrival) -> dict[str, Record]:
    """A run that branches off another inherits the edits that they share, and nothing else."""
    links = [entry.link for entry in arrival.entries]
    forebear = await ledger.attempt(lambda: ledger.store.last_edited(arrival.owner, links))
    if forebear is None:
        return {}
    shared = set(links)
    return {
        slot: record
        for opened in await ledger.refresh(Probe(arrival.owner, ids=[forebear]))
        for slot, record in opened.records.items()
        if isinstance(record, Edit) and record.anchor.link in shared
    }


def _begin(arrival: Arrival, inherited: dict[str, Record]) -> tuple[OpenRun, Match]:
    run_id = (
        named_id(arrival.owner, arrival.name) if arrival.name else secrets.token_hex(ID_LENGTH // 2)
    )
    run = Run(run_id, arrival.owner, arrival.key, arrival.now, arrival.now, arrival.name)
    return OpenRun(run, inherited, unsaved=dict(inherited)), Match(run, 0)


def _advance(ledger: Ledger, opened: OpenRun, match: Match, arrival: Arrival) -> Position:
    entries = arrival.entries
    if not arrival.is_step:
        opened = OpenRun(opened.run, dict(opened.records), opened.entries, spend=opened.spend)
    run, gained = runs.advanced(match, entries, arrival.now)
    run = runs.timed(match.run, run, arrival.arrived)
    opened.resends = 0 if gained else opened.resends + 1
    if runs.begins_turn(gained):
        run = replace(run, before_turn=opened.spend)
    if run.rejoined:
        opened.entries = (*(opened.entries or entries[: match.known]), *gained)[-run.length :]
    else:
        opened.entries = entries
    if arrival.is_step:
        ledger.cache.put(opened, run)
    opened.run = run
    return Position(opened, run.length, run.steps, match.trimmed(entries), len(gained))
