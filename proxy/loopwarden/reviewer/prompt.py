"""Writes a run as a transcript that fits the reviewer's prompt. No I/O."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import orjson

from loopwarden.trajectory.entries import Attempt, Entry
from loopwarden.trajectory.prompts import Author
from loopwarden.trajectory.text import storable
from loopwarden.trajectory.transcript import Passage, ShownCall

WIDTHS = (1200, 800, 500, 320, 200, 120, 60)
"""Characters for each text. The first at which every step fits is used."""

CLOSE_UP = 3
"""The latest steps, this many, get this many times the width."""

MOST_CALLS = 8
MOST_NOTES = 8
NOTE_WIDTH = 400

_SPEAKERS = {
    Author.PERSON: "person",
    Author.FRAMEWORK: "framework",
    Author.COMPACTION: "summary",
    Author.TOOL: "result",
}

Row = Mapping[str, object]


@dataclass(slots=True, repr=False)
class ReviewPrompt:
    entries: Mapping[int, Entry]
    """Those to be shown, by position, in order."""
    passages: Mapping[int, Passage]
    task: str
    latest_instruction: str = ""
    """What a person last said, where that is neither the task nor among the entries."""
    findings: list[str] = field(default_factory=list)
    guidance: list[str] = field(default_factory=list)
    sub_agents: list[str] = field(default_factory=list)
    keys: Sequence[str] = ()
    """To be blanked, wherever they appear."""


def size(text: str) -> int:
    """Counts a text's bytes, as a string in a request's body."""
    return len(orjson.dumps(text))


def window(entries: Mapping[int, Entry], last: int, steps: int) -> dict[int, Entry]:
    """The entries of this many steps, up to and with step `last`."""
    first = max(1, last - steps + 1)
    return {at: entries[at] for at in sorted(entries) if first <= entries[at].step <= last}


def transcript(prompt: ReviewPrompt, room: int) -> str:
    """Writes the run in `room` bytes. Texts get shorter first, and then the oldest steps go."""
    opening, closing = "<transcript>\n", "</transcript>"
    room -= size(opening + closing)
    head = [_fitted("task", prompt.task, room // 4, prompt.keys)]
    if prompt.latest_instruction:
        head += [_fitted("latest_instruction", prompt.latest_instruction, room // 8, prompt.keys)]
    notes = _notes("sub_agent", prompt.sub_agents, room // 12, prompt.keys)
    notes += _notes("earlier_guidance", prompt.guidance, room // 12, prompt.keys)
    notes += _notes("finding", prompt.findings, room // 12, prompt.keys)
    room -= sum(map(size, (*head, *notes)))
    for width in WIDTHS:
        steps = _while_they_fit(_latest_first(prompt, width), room)
        if len(steps) == len(prompt.entries):
            break
    return "".join((opening, *head, *reversed(steps), *notes, closing))


def _notes(name: str, texts: Sequence[str], room: int, keys: Sequence[str]) -> list[str]:
    latest = reversed(texts[-MOST_NOTES:])
    lines = (_fitted(name, text, min(room, NOTE_WIDTH), keys) for text in latest)
    return _while_they_fit(lines, room)[::-1]


def _while_they_fit(lines: Iterable[str], room: int) -> list[str]:
    kept = []
    for line in lines:
        room -= size(line)
        if room < 0:
            break
        kept.append(line)
    return kept


def _fitted(name: str, text: str, room: int, keys: Sequence[str]) -> str:
    width = room
    while size(line := _line({name: _short(text, width, keys)})) > room and width:
        width = width * 4 // 5
    return line


def _latest_first(prompt: ReviewPrompt, width: int) -> Iterator[str]:
    last = max((entry.step for entry in prompt.entries.values()), default=0)
    for at, entry in reversed(list(prompt.entries.items())):
        is_important = entry.step > last - CLOSE_UP or entry.author is Author.PERSON
        is_close = is_important and width > WIDTHS[-1]
        passage = prompt.passages.get(at, Passage())
        yield _line(_row(entry, passage, width * CLOSE_UP if is_close else width, prompt.keys))


def _row(entry: Entry, passage: Passage, width: int, keys: Sequence[str]) -> Row:
    if entry.author:
        speaker, pairs = _SPEAKERS[entry.author], []
    else:
        speaker = "supervisor" if entry.ours else "agent"
        pairs = list(zip_longest(entry.attempts, passage.calls))
    row = {
        speaker: _short(passage.text, width, keys),
        "calls": [_call(attempt, shown, width, keys) for attempt, shown in pairs[:MOST_CALLS]],
        "more_calls": max(0, len(pairs) - MOST_CALLS),
    }
    return {"step": entry.step} | {name: value for name, value in row.items() if value}


def _call(attempt: Attempt | None, shown: ShownCall | None, width: int, keys: Sequence[str]) -> Row:
    shown = shown or ShownCall(attempt.tool if attempt else "")
    failure = attempt.result.failure if attempt and attempt.result else None
    result = shown.result if shown.result is not None else failure and failure.headline
    return {
        "tool": _short(shown.tool, WIDTHS[-1], keys),
        "arguments": _short(shown.arguments, width, keys),
        "error" if failure else "result": result and _short(result, width, keys),
    }


def _short(text: str, width: int, keys: Sequence[str]) -> str:
    """Blanks keys and cuts a text's middle, since a command's outcome is often its last line."""
    margin = width + max(map(len, keys), default=0) + 64  # A key is blanked before it is cut.
    if len(text) > 2 * margin:
        text = f"{text[:margin]} {text[-margin:]}"
    for key in keys or ("",):
        text = storable(text, key)
    if len(text) <= width:
        return text
    return f"{text[: width - width // 3]}…{text[len(text) - width // 3 :]}"


def _line(row: Row) -> str:
    """Writes a row as one line of JSON, in which no text can close the transcript."""
    return orjson.dumps(row).decode().replace("</", r"<\/") + "\n"
