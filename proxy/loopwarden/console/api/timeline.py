"""A run's entries for people to read, with what repeats and what was evidence marked."""

from collections.abc import Hashable, Iterator, Mapping
from itertools import zip_longest

from loopwarden.console.api.views import View
from loopwarden.supervision import steering
from loopwarden.supervision.records import Intervention
from loopwarden.supervision.slots import Records
from loopwarden.trajectory.edits import Nudge, Rewrite
from loopwarden.trajectory.entries import Attempt, Entry
from loopwarden.trajectory.prompts import Author
from loopwarden.trajectory.transcript import Passage, ShownCall
from loopwarden.watchers.table import WATCHERS

LONGEST_TEXT = 1_000
"""In a whole timeline. One entry, asked for by itself, has all that was kept."""


def timeline(
    entries: Mapping[int, Entry], passages: Mapping[int, Passage], records: Records
) -> list[View]:
    """`at` counts the entries up to and with each one, as it does in a finding or a hold."""
    stalls = {
        one.at
        for one in steering.each(records, Intervention)
        if one.watcher in WATCHERS and WATCHERS[one.watcher].finds_stalls
    }
    nudges: dict[tuple[int, int], list[str]] = {}
    for nudge in steering.each(records, Nudge):
        nudges.setdefault((nudge.anchor.step, nudge.anchor.part), []).append(nudge.text)
    edited = {(one.anchor.step, one.anchor.part) for one in steering.each(records, Rewrite)}
    rows: list[View] = []
    alike: dict[Hashable, list[View]] = {}
    streak: set[Hashable] = set()
    latest: list[View] = []
    for position in sorted(entries):
        entry, passage = entries[position], passages.get(position)
        row = entry_view(position, entry, passage, LONGEST_TEXT)
        row |= {"times": 1, "first": entry.step, "evidence": False}
        # A nudge may quote a result, so it is shown only while the step's own text is.
        row["nudges"] = nudges.get((entry.step, entry.part), []) if passage else []
        row["edited"] = (entry.step, entry.part) in edited
        rows.append(row)
        if entry.author is Author.PERSON:
            alike, streak, latest = {}, set(), []
        elif likeness := _likeness(entry):
            same = alike.setdefault(likeness, [])
            same.append(row)
            row |= {"times": len(same), "first": same[0]["step"]}
            streak, latest = ({*streak, likeness} if len(same) > 1 else set()), [row]
        if row["at"] in stalls:
            for one in (*latest, *_unmarked(alike, streak)):
                one["evidence"] = True
    return rows


def entry_view(position: int, entry: Entry, passage: Passage | None, limit: int | None) -> View:
    passage = passage or Passage()
    texts = [passage.text, *(t or "" for one in passage.calls for t in (one.arguments, one.result))]
    pairs = zip_longest(entry.attempts, passage.calls)
    return {
        "at": position + 1,
        "step": entry.step,
        "author": entry.author or "model",
        "ours": entry.ours,
        "text": passage.text[:limit],
        "calls": [_call(attempt, shown, limit) for attempt, shown in pairs],
        "cut": limit is not None and any(len(text) > limit for text in texts),
    }


def _call(attempt: Attempt | None, shown: ShownCall | None, limit: int | None) -> View:
    shown = shown or ShownCall(attempt.tool if attempt else "")
    return {
        "tool": shown.tool[:limit],
        "arguments": shown.arguments[:limit],
        "result": shown.result and shown.result[:limit],
        "failed": bool(attempt and attempt.result and attempt.result.failure),
    }


def _likeness(entry: Entry) -> Hashable:
    """Equal for steps that fail in the same way, or get the same answer to the same call."""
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


def _unmarked(alike: Mapping[Hashable, list[View]], streak: set[Hashable]) -> Iterator[View]:
    """Stops at what an earlier finding marked, so that a long loop costs no more than its steps."""
    for likeness in streak:
        rows = alike[likeness]
        yield rows[-1]
        for row in reversed(rows[:-1]):
            if row["evidence"]:
                break
            yield row
