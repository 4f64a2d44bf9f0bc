"""Collects what the reviewer is shown, from a request and from the ledger."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from loopwarden.dialects.base import Dialect
from loopwarden.dialects.bodies import parse
from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.reports import tasks_of, tree_of
from loopwarden.reviewer.prompt import MOST_NOTES, ReviewPrompt, window
from loopwarden.supervision.records import Child, Intervention
from loopwarden.supervision.steering import each
from loopwarden.trajectory.edits import Nudge
from loopwarden.trajectory.entries import Entry
from loopwarden.trajectory.history import History
from loopwarden.trajectory.messages import Instructions
from loopwarden.trajectory.prompts import Author
from loopwarden.trajectory.transcript import TASK, Passage, passages, shortened

LONGEST_TEXT = 1 << 20
"""The prompt keeps both ends of a text, so it is given nearly all of it."""


@dataclass(frozen=True, slots=True, repr=False)
class Sent:
    """A request, whose texts are whole where the ledger's are excerpts."""

    dialect: Dialect
    raw: bytes
    history: History
    at: int
    key: str

    def texts(self, entries: Mapping[int, Entry], wanted: Sequence[int]) -> dict[int, Passage]:
        """Reads texts by position in the run, except trimmed ones and those the provider keeps."""
        history, items = self.history, self.dialect.items(parse(self.raw))
        messages = list(self.dialect.read(items, 0, len(items)))
        found = {}
        for position in wanted:
            end = position + 1 - self.at + len(history.entries)
            place = history.places[end - 1] if end > 0 else None
            if place and place.first >= 0 and _is_same(history.entries[end - 1], entries[position]):
                latest = slice(max(0, end - 2), end)
                part = History(history.entries[latest], history.places[latest])
                if passage := next(passages(part, messages, 1, LONGEST_TEXT, self.key)):
                    found[position] = passage
        if rules := next((one.text for one in messages if isinstance(one, Instructions)), ""):
            found[TASK] = Passage(shortened(rules, LONGEST_TEXT, self.key))
        return found


def _is_same(one: Entry, other: Entry) -> bool:
    return (one.mark, one.part) == (other.mark, other.part)


def needed(entries: Mapping[int, Entry], step: int, steps: int) -> list[int]:
    """The positions whose texts a prompt uses."""
    opening, later = _instructions(entries, step)
    return sorted({*opening, *later[-1:], *window(entries, step, steps)})


async def stored_texts(ledger: Ledger, opened: OpenRun) -> dict[int, Passage]:
    """Reads a run's transcript, with what is still to be written. Raises `StoreError`."""
    if not ledger.transcripts.limit:
        return {}
    unsaved = dict(opened.passages)
    return unsaved | await ledger.attempt(lambda: ledger.store.passages(opened.run.id))


async def gather(
    ledger: Ledger,
    opened: OpenRun,
    entries: Mapping[int, Entry],
    texts: Mapping[int, Passage],
    step: int,
    steps: int,
) -> ReviewPrompt:
    """The run as it stood at `step`. Raises `StoreError`."""
    shown, (opening, later) = window(entries, step, steps), _instructions(entries, step)
    task = "\n\n".join(texts[at].text for at in opening if at in texts).strip()
    latest = next((texts[at].text for at in later[-1:] if at in texts and at not in shown), "")
    findings = sorted(each(opened.records, Intervention), key=lambda one: (one.at, one.time))
    nudges = sorted(each(opened.records, Nudge), key=lambda one: one.anchor.step)
    return ReviewPrompt(
        shown,
        texts,
        task or texts.get(TASK, Passage()).text,
        latest,
        [
            f"Step {one.step}, {one.watcher}, {one.action}: {one.reason}"
            for one in findings
            if one.step <= step
        ],
        [f"After step {one.anchor.step}: {one.text}" for one in nudges if one.anchor.step <= step],
        await _sub_agents(ledger, opened),
    )


def _instructions(entries: Mapping[int, Entry], step: int) -> tuple[list[int], list[int]]:
    """Where a person spoke: in the first step in which one did, and later."""
    spoken = sorted(
        at for at, one in entries.items() if one.author is Author.PERSON and one.step <= step
    )
    opening = [at for at in spoken if entries[at].step == entries[spoken[0]].step]
    return opening, spoken[len(opening) :]


async def _sub_agents(ledger: Ledger, opened: OpenRun) -> list[str]:
    if not any(each(opened.records, Child)):
        return []
    await ledger.flush()
    tree = await tree_of(ledger, opened.run.id)
    children = sorted(tree.children if tree else (), key=lambda one: one.run.started)
    latest = children[1 - MOST_NOTES :]
    tasks = await tasks_of(ledger, (child.run for child in latest))
    lines = [
        f"{child.run.state} after {child.run.steps} steps and {child.total.tokens} tokens; "
        f"findings: {', '.join(child.run.watchers) or 'none'}; task: {tasks.get(child.run.id, '?')}"
        for child in latest
    ]
    return [*lines, f"{len(children)} in all"]
