"""Finds a request's run, or begins one, and brings it up to that request."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256

from msgspec.structs import replace

from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import MOST_CANDIDATES, StoreError
from loopwarden.supervision import laps, matching, runs, slots
from loopwarden.supervision.matching import Clues
from loopwarden.supervision.records import Claim, Record
from loopwarden.supervision.runs import SUMMARISED, Match, Position, Probe, Run
from loopwarden.supervision.summaries import Phrases
from loopwarden.trajectory.edits import Edit, Revision
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.history import History
from loopwarden.trajectory.text import encode

ID_LENGTH = 16

PATIENCE_S = 1.0
"""How long a retry waits for word that its first try has hung up, which may be on its way."""
LOOK_AGAIN_S = 0.1

MOST_LOOKS = 32
"""How often a request reads on through a crowd of identical runs, for one that still waits."""


@dataclass(slots=True)
class Arrival:
    """A request, as far as it says which run it belongs to."""

    owner: str
    key: str
    history: History
    phrases: Callable[[bool], Phrases]
    """Reads the texts that may quote a summary, with the first reply or without."""
    arrived: float
    """When it began to come in, by the clock that gaps are measured with."""
    clues: Clues
    name: str = ""
    is_step: bool = True
    """False for a request that only looks at its history. It gets a copy of the run."""
    compacts: bool = False
    """It moves the run on, since no later request may show its last step, but it is not judged."""
    _by_history: Probe | None = None

    @property
    def entries(self) -> Sequence[Entry]:
        return self.history.entries

    def probe(self) -> Probe:
        if self.name:  # A client may also send back the id that we gave it.
            return Probe(self.owner, ids=(self.name, named_id(self.owner, self.name)))
        self._by_history = self._by_history or matching.probe(self.owner, self.clues)
        return self._by_history


def named_id(owner: str, name: str) -> str:
    """One name under two keys is two runs."""
    return sha256(encode(f"{owner} {name}")).hexdigest()[:ID_LENGTH]


async def track(ledger: Ledger, arrival: Arrival) -> tuple[OpenRun, Position]:
    """Finds or begins the run. A healthy request costs at most one read."""
    probe = arrival.probe()
    found = _match(ledger, arrival, probe)
    if ledger.store.shared or not _is_next_step(found, arrival):
        found = await _match_in_store(ledger, arrival, probe, _has_steps_of(found))
    for _ in range(round(PATIENCE_S / LOOK_AGAIN_S)):
        if found or not matching.may_be_in_flight(_runs(ledger.cache.find(probe)), arrival.clues):
            break
        await asyncio.sleep(LOOK_AGAIN_S)
        found = await _match_in_store(ledger, arrival, probe, is_known=False)
    inherited: dict[str, Record] = {}
    if _needs_more(found, arrival):
        with suppress(StoreError):
            if found is None:
                inherited = await _edits_of_forebear(ledger, arrival)
            else:
                await ledger.load_entries(found[0])
        found = _match(ledger, arrival, probe)
    found = await _settle(ledger, arrival, probe, found)
    # Nothing is awaited from here on, so no other request can take the run meanwhile.
    opened, match = found or _begin(arrival, inherited)
    has_twins = len(ledger.cache.find(probe)) > bool(found)
    return _advance(ledger, opened, match, arrival, has_twins)


async def _match_in_store(
    ledger: Ledger, arrival: Arrival, probe: Probe, is_known: bool
) -> tuple[OpenRun, Match] | None:
    """Matches after a look in the store. With the store down, the cache has to do."""
    with suppress(StoreError):
        await ledger.refresh(probe if is_known else _with_summarised(arrival, probe))
        if is_known and not _match(ledger, arrival, probe):  # The cache was out of date.
            await ledger.refresh(_with_summarised(arrival, probe))
    return _match(ledger, arrival, probe)


async def _settle(
    ledger: Ledger, arrival: Arrival, probe: Probe, found: tuple[OpenRun, Match] | None
) -> tuple[OpenRun, Match] | None:
    """Gives the request a run of its own, where identical runs may wait for identical requests."""
    if not arrival.is_step:
        return found
    seen: set[str] = set()
    looks_left = MOST_LOOKS
    while True:
        if found and _is_waiting(*found, arrival):
            may_be_contested = ledger.store.shared and (
                found[1].contested or _is_crowded(ledger, probe)
            )
            if not may_be_contested or await _claim(ledger, *found):
                return found
        elif looks_left and _is_crowded(ledger, probe):
            more = await _look_further(ledger, probe) - seen
            seen |= more
            looks_left = looks_left - 1 if more else 0
        else:
            return found
        found = _match(ledger, arrival, probe)


def _is_waiting(opened: OpenRun, match: Match, arrival: Arrival) -> bool:
    """Whether the request would take the run further, and no other has claimed that."""
    goes_on = match.known < len(arrival.entries) and not isinstance(match, laps.Lap)
    return goes_on and not matching.is_taken(opened.run, opened.records)


def _is_crowded(ledger: Ledger, probe: Probe) -> bool:
    """Whether more runs may match than one look-up returns, and some have gone on already."""
    candidates = ledger.cache.find(probe).values()
    return len(candidates) >= MOST_CANDIDATES and any(
        not one.run.is_at_opening or matching.is_taken(one.run, one.records) for one in candidates
    )


async def _look_further(ledger: Ledger, probe: Probe) -> set[str]:
    """Writes the runs that have gone on, so that the store returns others. Returns their ids."""
    try:
        await ledger.flush()
        return {opened.run.id for opened in await ledger.refresh(probe)}
    except StoreError:
        return set()


async def _claim(ledger: Ledger, opened: OpenRun, match: Match) -> bool:
    """Claims one of several identical runs, which another replica may pick at the same moment."""
    claim = Claim(secrets.token_hex(8))
    try:
        first = await ledger.record(opened, slots.next_request(match.run.length), claim)
    except StoreError:
        first = claim
    return first == claim and opened.run.length == match.run.length


def _runs(candidates: dict[str, OpenRun]) -> list[Run]:
    return [opened.run for opened in candidates.values()]


def _match(ledger: Ledger, arrival: Arrival, probe: Probe) -> tuple[OpenRun, Match] | None:
    found = _match_history(ledger, arrival, probe)
    if not laps.may_begin_lap(found[1] if found else None, arrival.entries):
        return found
    candidates = ledger.cache.find(_with_summarised(arrival, probe))
    summarised = [opened.run for opened in candidates.values() if opened.run.summary]
    if not summarised:
        return found
    latest = sorted(summarised, key=lambda run: -run.updated)[:MOST_CANDIDATES]
    # In a history that goes on from the run's own steps, a reply is just a reply.
    phrases = arrival.phrases(not (found and found[1].known))
    lap = laps.match_lap(latest, arrival.history, phrases)
    return (candidates[lap.run.id], lap) if lap else found


def _with_summarised(arrival: Arrival, probe: Probe) -> Probe:
    """Also finds the key's runs whose summary may be quoted. A named run has no need to."""
    if arrival.name:
        return probe
    return Probe(probe.owner, [*probe.tips, SUMMARISED], probe.marks, probe.ids)


def _match_history(ledger: Ledger, arrival: Arrival, probe: Probe) -> tuple[OpenRun, Match] | None:
    candidates = ledger.cache.find(probe)
    known = _runs(candidates)
    if not known:
        return None
    if arrival.name:
        match: Match | None = matching.match_named(known[0], arrival.entries)
    else:
        records = {name: opened.records for name, opened in candidates.items()}
        match = matching.match(known, records, arrival.clues)
    return (candidates[match.run.id], match) if match else None


def _has_steps_of(found: tuple[OpenRun, Match] | None) -> bool:
    """Whether a request goes on from steps of a run that it was matched with by its history."""
    return found is not None and found[0].run.steps > 0 and not isinstance(found[1], laps.Lap)


def _is_next_step(found: tuple[OpenRun, Match] | None, arrival: Arrival) -> bool:
    if found is None or isinstance(found[1], laps.Lap):
        return False
    return found[1].sure and found[1].known == runs.previous_length(arrival.entries)


def _needs_more(found: tuple[OpenRun, Match] | None, arrival: Arrival) -> bool:
    if found is None:
        return arrival.entries[-1].step > 0
    opened, match = found
    return opened.lost > 0 and (opened.run.rejoined or not match.exact)


async def _edits_of_forebear(ledger: Ledger, arrival: Arrival) -> dict[str, Record]:
    """A run that branches off another inherits each edit whose reply it holds, and nothing else."""
    entries = arrival.entries
    links = [entry.link for entry in entries]
    forebear = await ledger.attempt(lambda: ledger.store.last_edited(arrival.owner, links))
    opened = forebear and await ledger.open_run(forebear)
    if not opened:
        return {}
    if opened.lost:
        await ledger.load_entries(opened)
    shared = matching.edited_alike(opened.run, opened.entries, entries)
    return {
        slot: record
        for slot, record in opened.records.items()
        if isinstance(record, Edit | Revision) and record.anchor.link in shared
    }


def _begin(arrival: Arrival, inherited: dict[str, Record]) -> tuple[OpenRun, Match]:
    run_id = (
        named_id(arrival.owner, arrival.name) if arrival.name else secrets.token_hex(ID_LENGTH // 2)
    )
    run = Run(
        run_id, arrival.owner, arrival.key, arrival.clues.now, arrival.clues.now, arrival.name
    )
    body, setting = arrival.clues.digests()
    run = replace(run, first=len(arrival.entries), body=body, setting=setting)
    return OpenRun(run, inherited, unsaved=dict(inherited)), Match(run, 0)


def _advance(
    ledger: Ledger, opened: OpenRun, match: Match, arrival: Arrival, has_twins: bool
) -> tuple[OpenRun, Position]:
    entries = arrival.entries
    if not arrival.is_step:
        opened = OpenRun(opened.run, dict(opened.records), opened.entries, spend=opened.spend)
    if isinstance(match, laps.Lap):
        run, gained = laps.begin_lap(match, entries, opened.entries, arrival.clues.now)
        # The entry for what was carried over is shown as the last of that, if it is a prompt.
        ends_in_prompt = match.known > 0 and entries[match.known - 1].part > 0
        new = len(gained) if ends_in_prompt else len(gained) - 1
    else:
        run, gained = runs.advanced(match, entries, arrival.clues.now)
        new = len(gained)
    run = runs.timed(match.run, run, arrival.arrived)
    is_resend = not (gained or run.unjudged)
    opened.resends = opened.resends + 1 if is_resend else 0
    if run.unjudged or arrival.compacts:
        run = replace(run, unjudged=arrival.compacts and not is_resend)
    if runs.begins_turn(gained):
        run = replace(run, before_turn=opened.spend)
    if run.rejoined:
        opened.entries = (*(opened.entries or entries[: match.known]), *gained)[-run.length :]
    else:
        opened.entries = entries
    opened.has_twins = has_twins
    if arrival.is_step:
        run = replace(run, connected=ledger.process)
        ledger.cache.put(opened, run)
    opened.run = run
    return opened, Position(run.length, run.steps, match.trimmed(entries), new, opened.resends)
