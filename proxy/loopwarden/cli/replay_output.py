"""What `replay` prints."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from loopwarden.cli.output import duration
from loopwarden.dialects.bodies import as_text
from loopwarden.replay.formats.table import BODIES
from loopwarden.replay.judging import Report, Summary
from loopwarden.replay.logs import Logs
from loopwarden.replay.stored import Compared, Done, done_in
from loopwarden.trajectory.text import excerpt
from loopwarden.trajectory.usage import Spend
from loopwarden.watchers.base import Action

LONGEST_NAME = 1_000
LONGEST_TASK = 100
LONGEST_MODELS = 200


def run_json(name: object, report: Report) -> dict[str, Any]:
    interventions = [
        Done(one.step, one.finding.action, one.finding.watcher, one.finding.reason)._asdict()
        for one in report.verdicts
    ]
    fields = {"id": name, "steps": report.steps, "interventions": interventions}
    if not (report.spend.tokens or report.spend.seconds):
        return fields
    parts = {"spent": report.spend, "stalled": report.stalled, "saved": report.after_halt}
    return fields | {part: _spend_json(spend) for part, spend in parts.items()}


def run_lines(name: object, report: Report, task: str) -> Iterator[str]:
    if not report.verdicts:
        return
    yield f"{excerpt(as_text(name), LONGEST_NAME)} ({count(report.steps, 'step')})"
    if task:
        yield f"  Task: {excerpt(task, LONGEST_TASK)}"
    yield from (f"  {line}" for line in _aligned(done_in(report)))
    if report.stalled.tokens:
        _, tokens, *rest = _cells(report.stalled)
        amounts = [count(report.stalled.requests, "request"), f"{tokens} tokens", *rest]
        yield f"  Stalled for {', '.join(one for one in amounts if one != '-')}."
    yield ""


def files_lines(logs: Logs) -> Iterator[str]:
    read = ", ".join(f"{count(files, 'file')} of {name}" for name, files in logs.formats.items())
    if logs.formats.keys() - {BODIES.name}:
        yield f"Read {read}."
    yield from skipped_lines(logs)


def skipped_lines(logs: Logs) -> Iterator[str]:
    for cause, files in logs.skipped.items():
        example = f"{', such as' if files > 1 else ':'} {logs.examples[cause]}"
        yield f"Skipped {count(files, 'file')} {cause}{example}"


def summary_lines(summary: Summary, unpriced: Iterable[str] = ()) -> Iterator[str]:
    spend = summary.spend
    yield f"{summary.touched} of {count(summary.runs, 'run')} touched, {summary.halted} halted."
    for watcher, runs in summary.watchers.most_common():
        yield f"  {watcher}: {count(runs, 'run')}"
    yield f"Halts would have saved {summary.saved} of {count(summary.requests, 'request')}."
    if not (spend.tokens or spend.seconds):
        return
    yield ""
    rows = {"All runs": spend, "In stalls": summary.stalled, "After a halt": summary.after_halt}
    yield _row("", ("Requests", "Tokens", "Cost", "Time"))
    yield from (_row(title, _cells(part)) for title, part in rows.items())
    if spend.estimated:
        yield f"The logs give no usage for {count(spend.estimated, 'request')}."
    if spend.unpriced:
        yield f"The cost leaves out {count(spend.unpriced, 'request')} with no known price."
        if models := ", ".join(sorted(filter(None, unpriced))):
            yield f"Add these under `prices` in a --config file: {excerpt(models, LONGEST_MODELS)}"


def change_json(compared: Compared) -> dict[str, Any]:
    run = compared.run
    parts = {"recorded": compared.before, "added": compared.added, "removed": compared.removed}
    return {
        **run_json(run.id, compared.report),
        "key": run.key,
        "policy": compared.policy,
        **{name: [one._asdict() for one in part] for name, part in parts.items()},
    }


def change_lines(compared: Compared) -> Iterator[str]:
    changes = [*((one, "-") for one in compared.removed), *((one, "+") for one in compared.added)]
    if not changes:
        return
    run = compared.run
    yield f"{run.id} ({count(run.steps, 'step')}, key {run.key}, policy {compared.policy})"
    changes.sort(key=lambda change: change[0].step)
    for (_, sign), line in zip(changes, _aligned([one for one, _ in changes]), strict=True):
        yield f"{sign} {line}"
    yield ""


def kind_of_change(compared: Compared) -> str:
    """Empty if nothing would change."""
    before, after = compared.before, compared.after
    if not (compared.added or compared.removed):
        return ""
    if _halts(before) != _halts(after):
        return "newly halted" if _halts(after) else "no longer halted"
    if not (before and after):
        return "newly touched" if after else "no longer touched"
    return "with other findings"


def changes_lines(kinds: Counter[str]) -> Iterator[str]:
    yield f"{kinds.total() - kinds['']} of {count(kinds.total(), 'run')} would change."
    for kind, runs in kinds.most_common():
        if kind:
            yield f"  {kind}: {count(runs, 'run')}"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _halts(findings: Iterable[Done]) -> bool:
    return any(one.action is Action.HALT for one in findings)


def _aligned(findings: Sequence[Done]) -> Iterator[str]:
    width = max(len(action) for action in (Action.NOTIFY, *(one.action for one in findings)))
    for one in findings:
        yield f"step {one.step:<4} {one.action:<{width}} {one.watcher}: {one.reason}"


def _spend_json(spend: Spend) -> dict[str, float]:
    return {
        "requests": spend.requests,
        "tokens": spend.tokens,
        "usd": round(spend.usd, 6),
        "seconds": round(spend.seconds, 3),
        "unpriced": spend.unpriced,
        "without_usage": spend.estimated,
    }


def _cells(spend: Spend) -> tuple[str, str, str, str]:
    """A dash stands for what is not known."""
    is_priced = spend.usd or not (spend.unpriced or spend.estimated)
    digits = 4 if 0 < spend.usd < 0.1 else 2
    cost = f"${spend.usd:,.{digits}f}" if is_priced else "-"
    tokens = f"{spend.tokens:,}" if spend.tokens or not spend.estimated else "-"
    time = duration(spend.seconds) if spend.seconds or not spend.requests else "-"
    return f"{spend.requests:,}", tokens, cost, time


def _row(title: str, cells: tuple[str, str, str, str]) -> str:
    return "{:<12} {:>9} {:>15} {:>11} {:>6}".format(title, *cells)
