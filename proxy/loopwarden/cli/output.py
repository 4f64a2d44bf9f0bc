"""Runs and holds as plain text. Every line is made printable, whoever wrote its parts."""

import json
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from loopwarden.cli.api import View
from loopwarden.supervision.facts import Facts, spelt_out
from loopwarden.trajectory.text import excerpt, printable

LONGEST_TEXT = 300
LONGEST_OWNER = 40

ENDINGS = {
    "recovered": "recovered",
    "gave_up": "gave up",
    "stopped": "stopped",
    "stuck": "still stuck",
    "unjudged": "ended, unjudged",
}


def show(answer: View, as_json: bool, lines: Iterable[str]) -> None:
    if as_json:
        print(json.dumps(answer))
    else:
        for line in lines:
            print(printable(line).rstrip())


def run_table(answer: View) -> Iterator[str]:
    if not answer["runs"]:
        yield "No runs."
        return
    rows: list[tuple[str, ...]] = [
        ("RUN", "KEY", "STATE", "STEPS", "TOKENS", "AGE", "OWNER", "TASK")
    ]
    for main in answer["runs"]:
        for run in (main, *main.get("side_requests", ())):
            age = duration(time.time() - run["started"])
            counts = str(run["steps"]), f"{run['tokens']:,}", age
            task = run["task"] if run is main else f"(side request) {run['task']}"
            owner = excerpt(_owner(run), LONGEST_OWNER)
            rows.append((run["id"], run["key"], run["state"], *counts, owner, task))
    if not any(row[-2] for row in rows[1:]):
        rows = [(*row[:-2], row[-1]) for row in rows]
    yield from table(rows)
    if answer["next"]:
        yield f"For older runs, add: --cursor {answer['next']}"


def run_page(run: View) -> Iterator[str]:
    yield f"Run {run['id']}, key {run['key']}, policy {run['policy']}: {run['state']}"
    yield f"Steps: {run['steps']}. Tokens: {run['tokens']:,}."
    for title, claim in {"name": run["name"], **run.get("facts", {})}.items():
        if claim:
            yield f"{title.capitalize()}: {spelt_out(claim) if isinstance(claim, dict) else claim}"
    yield ""
    entries = [(entry["at"], 0.0, list(_entry(entry))) for entry in run["timeline"]]
    events = [(at, when, [f"      ! {text}"]) for at, when, text in _events(run)]
    for _, _, lines in sorted(entries + events):
        yield from lines


def hold_cards(answer: View) -> Iterator[str]:
    holds = [*answer["holds"], *answer["cards"]]
    if not holds:
        yield "Nothing is waiting."
        return
    for hold in holds:
        left = duration(hold["deadline"] - time.time())
        outcome = "refuse" if hold["kind"] == "tool" else hold["on_timeout"]
        clock = f"{outcome} in {left}" if hold["waits"] else "the run goes on"
        yield f"{hold['id']}  key {hold['key']}, step {hold['step']}; {clock}"
        yield f"  {hold['reason']}"
        if hold["task"]:
            yield f"  Task: {_short(hold['task'])}"
        if owner := _owner(hold):
            yield f"  Owner: {_short(owner)}"
        if hold["last_tools"]:
            yield f"  Last tools: {', '.join(hold['last_tools'])}"
        for call in hold["shown"]:
            # Nobody should approve a call of which they have seen only a part.
            whole = f"{call['tool']}({call['arguments']})"
            yield f"  {whole if hold['kind'] == 'tool' else _call(call)}"
        if remedies := hold.get("remedies"):
            yield f"  You can also decide: {' or '.join(remedies)}"
        yield ""
    yield "To decide: loopwarden holds decide HOLD continue|nudge|stop|approve|refuse"


def excuse_lines(offer: View) -> Iterator[str]:
    yield offer["advice"]
    for excuse in offer["excuses"]:
        yield from ("", f"# {excuse['meaning']}", *excuse["yaml"].splitlines())


def opinion_lines(opinion: View) -> Iterator[str]:
    yield f"{opinion['label']} ({opinion['model']}):"
    if opinion["done"]:
        yield f"Task done: {opinion['done']}"
    yield opinion["text"]
    for heading, name in (("What went wrong:", "went_wrong"), ("Lessons:", "lessons")):
        if opinion[name]:
            yield from ("", heading, *(f"- {point}" for point in opinion[name]))


def _entry(entry: View) -> Iterator[str]:
    number = f"{entry['step']:>4}" if entry["author"] == "model" else "    "
    if entry["text"] or not entry["calls"]:
        yield f"{number}  {entry['author']}: {_short(entry['text'])}"
    again = f"  (×{entry['times']} since step {entry['first']})" if entry["times"] > 1 else ""
    for call in entry["calls"]:
        yield f"{number}  {_call(call)}{again}"


def _events(run: View) -> Iterator[tuple[int, float, str]]:
    for one in run["findings"]:
        action = f"would {one['action']}" if one["shadow"] else one["action"]
        yield one["at"], one["time"], f"{action} ({one['watcher']}): {one['reason']}{_notes(one)}"
    for hold in (*run["holds"], *run["cards"]):
        if made := hold["decision"]:
            by = f" by {made['by']}" if made["by"] else ""
            yield hold["at"], made["time"], _with_message(f"decided{by}: {made['outcome']}", made)
        else:
            yield hold["at"], time.time(), f"open: {hold['id']}"
    for one in run["commands"]:
        words = f"{one['command']} from {one['by']}, {one['status']}"
        yield one["at"], one["time"], _with_message(words, one)


def _notes(finding: View) -> str:
    """Its id, its stall's ending and its mark. The release's proxy gives none of them."""
    notes = [finding.get("id"), ENDINGS.get(finding.get("ending", ""))]
    if finding.get("mark"):
        notes.append(f"marked {finding['mark']} by {finding['marked_by']}")
    return f" [{'; '.join(filter(None, notes))}]" if any(notes) else ""


def _owner(view: View) -> str:
    """A proxy of an earlier release sends no facts."""
    return msgspec.convert(view.get("facts", {}), Facts).summary(view.get("name", ""))


def _with_message(words: str, record: View) -> str:
    return f"{words} ({_short(record['message'])})" if record["message"] else words


def _call(call: View) -> str:
    result = "" if call["result"] is None else f" → {_short(call['result'])}"
    return f"{_short(call['tool'])}({_short(call['arguments'])}){result}"


def _short(text: str) -> str:
    return excerpt(text, LONGEST_TEXT)


def table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Align the columns. The last gets what is left of the terminal's width."""
    *widths, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
    for *cells, last in rows:
        start = "  ".join(map(str.ljust, cells, widths))
        room = max(20, shutil.get_terminal_size((160, 24)).columns - len(start) - 2)
        yield f"{start}  {excerpt(last, room)}"


def duration(seconds: float) -> str:
    for unit, size in (("d", 86_400), ("h", 3_600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"
