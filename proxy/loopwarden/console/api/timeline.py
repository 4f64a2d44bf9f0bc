"""A run's entries for people to read, with what repeats and what was evidence marked."""

from collections.abc import Hashable, Iterator, Mapping
from itertools import zip_longest

from msgspec.structs import asdict

from loopwarden.console.api.schema import EntryCall, EntryView, TimelineRow
from loopwarden.supervision import steering
from loopwarden.supervision.records import Intervention
from loopwarden.supervision.slots import Records
from loopwarden.trajectory.edits import Handed, Nudge, Rewrite
from loopwarden.trajectory.entries import Attempt, Entry
from loopwarden.trajectory.prompts import Author
from loopwarden.trajectory.transcript import Passage, ShownCall
from loopwarden.watchers.table import WATCHERS

LONGEST_TEXT = 1_000
"""The limit on each text in a timeline. An entry that is fetched by itself is not cut."""


def timeline(
    entries: Mapping[int, Entry], passages: Mapping[int, Passage], records: Records
) -> list[TimelineRow]:
    """Build a row for each entry, marking repeats and the steps that led to a stall finding."""
    stalls = {
        one.at
        for one in steering.each(records, Intervention)
        if one.watcher in WATCHERS and WATCHERS[one.watcher].finds_stalls
    }
    nudges: dict[tuple[int, int], list[str]] = {}
    edits = steering.standing_edits(records, steering.forms(records))
    for nudge in steering.each(edits, Nudge):
        nudges.setdefault((nudge.anchor.step, nudge.anchor.part), []).append(nudge.text)
    edited = {(one.anchor.step, one.anchor.part) for one in steering.each(edits, Rewrite)}
    revisions: dict[tuple[int, int], list[str]] = {}
    for change in steering.revisions(records):
        revisions.setdefault((change.anchor.step, change.anchor.part), []).append(change.reason)
    for anchor, model in {(one.anchor, one.model) for one in steering.each(records, Handed)}:
        words = f"The stronger model, {model}, answered this."
        revisions.setdefault((anchor.step, anchor.part), []).insert(0, words)
    rows: list[TimelineRow] = []
    alike: dict[Hashable, list[TimelineRow]] = {}
    streak: set[Hashable] = set()
    latest: list[TimelineRow] = []
    for position in sorted(entries):
        entry, passage = entries[position], passages.get(position)
        row = TimelineRow(
            **asdict(entry_view(position, entry, passage, LONGEST_TEXT)),
            # A nudge may quote a result, so it is shown only while the step's own text is.
            nudges=nudges.get((entry.step, entry.part), []) if passage else [],
            edited=(entry.step, entry.part) in edited,
            revisions=revisions.get((entry.step, entry.part), []),
            first=entry.step,
        )
        rows.append(row)
        if entry.author is Author.PERSON:
            alike, streak, latest = {}, set(), []
        elif likeness := _likeness(entry):
            same = alike.setdefault(likeness, [])
            same.append(row)
            row.times, row.first = len(same), same[0].step
            streak, latest = ({*streak, likeness} if len(same) > 1 else set()), [row]
        if row.at in stalls:
            for one in (*latest, *_unmarked(alike, streak)):
                one.evidence = True
    return rows


def entry_view(
    position: int, entry: Entry, passage: Passage | None, limit: int | None
) -> EntryView:
    passage = passage or Passage()
    texts = [passage.text, *(t or "" for one in passage.calls for t in (one.arguments, one.result))]
    pairs = zip_longest(entry.attempts, passage.calls)
    return EntryView(
        at=position + 1,
        step=entry.step,
        author=entry.author or "model",
        ours=entry.ours,
        text=passage.text[:limit],
        calls=[_call(attempt, shown, limit) for attempt, shown in pairs],
        cut=limit is not None and any(len(text) > limit for text in texts),
    )


def _call(attempt: Attempt | None, shown: ShownCall | None, limit: int | None) -> EntryCall:
    shown = shown or ShownCall(attempt.tool if attempt else "")
    return EntryCall(
        tool=shown.tool[:limit],
        arguments=shown.arguments[:limit],
        result=shown.result and shown.result[:limit],
        failed=bool(attempt and attempt.result and attempt.result.failure),
    )


def _likeness(entry: Entry) -> Hashable:
    """Return a key shared by steps that fail alike, or get the same answer to the same call."""
    if entry.ours:
        return None
    if entry.attempts:
        return frozenset(
            (one.tool, one.error)
            if one.error
            else (one.call, one.result and one.result.fingerprint)
            for one in entry.attempts
        )
    return entry.speech


def _unmarked(
    alike: Mapping[Hashable, list[TimelineRow]], streak: set[Hashable]
) -> Iterator[TimelineRow]:
    """Yield the streak's rows back to those already marked, so a long loop takes linear time."""
    for likeness in streak:
        rows = alike[likeness]
        yield rows[-1]
        for row in reversed(rows[:-1]):
            if row.evidence:
                break
            yield row
