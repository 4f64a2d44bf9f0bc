"""`loopwarden replay`."""

import json
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from io import BufferedReader, RawIOBase
from pathlib import Path
from typing import Annotated, cast

import typer

from loopwarden.cli.support import OptionalConfigFile, fail, failing_on, warn_of_plugins
from loopwarden.config.loading import load
from loopwarden.config.problems import ConfigError, unknown
from loopwarden.config.settings import DEFAULT
from loopwarden.dialects.bodies import Unreadable, as_text
from loopwarden.replay.files import BadLine, read_runs
from loopwarden.replay.judging import Replayer, Report, Summary
from loopwarden.telemetry.logs import origin
from loopwarden.trajectory.text import excerpt

PROGRESS_FROM_BYTES = 1 << 20


def replay(
    files: Annotated[
        list[Path],
        typer.Argument(help="JSON Lines, plain or gzipped, or a request body. `-` is stdin."),
    ],
    config: OptionalConfigFile = None,
    policy: Annotated[str, typer.Option(metavar="NAME", help="The policy to try.")] = DEFAULT,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line for each run.")] = False,
) -> None:
    """Show what a policy would have done to recorded runs."""
    warn_of_plugins()
    with failing_on(ConfigError):
        policies = load(config).policies
    if policy not in policies:
        fail(f"--policy {policy}: {unknown('policy', policy, policies)}")
    faults = _Faults()
    replayer = Replayer(
        policies[policy], lambda name, error: faults.tell(f"{name} crashed: {origin(error)}")
    )
    summary = Summary()
    for path in files:
        for run_id, report in _reports(path, replayer, faults):
            summary.add(report)
            (_print_json if as_json else _print_findings)(run_id, report)
    if not as_json:
        _print_summary(summary)
    if faults.count:
        fail(f"Not everything could be judged: see the {_count(faults.count, 'error')} above.")


class _Faults:
    count = 0

    def tell(self, message: str) -> None:
        self.count += 1
        print(message, file=sys.stderr)


def _reports(path: Path, replayer: Replayer, faults: _Faults) -> Iterator[tuple[object, Report]]:
    try:
        opened = _open(path)
    except OSError as error:
        faults.tell(f"{path}: {error.strerror}")
        return
    with opened as file:
        for run in read_runs(file):
            try:
                if isinstance(run, BadLine):
                    raise Unreadable(run.cause)
                yield run.body.get("id", f"{path.name}:{run.line}"), replayer.judge(run.body)
            except Unreadable as error:
                faults.tell(f"{path}:{run.line}: {error}")


def _open(path: Path) -> AbstractContextManager[BufferedReader]:
    if str(path) == "-":
        return nullcontext(cast(BufferedReader, sys.stdin.buffer))
    if not sys.stderr.isatty() or path.stat().st_size < PROGRESS_FROM_BYTES:
        return path.open("rb")
    return _with_progress(path)


@contextmanager
def _with_progress(path: Path) -> Iterator[BufferedReader]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    bar = Progress(
        console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()
    )
    with bar, bar.open(path, "rb", description=escape(path.name)) as file:
        yield BufferedReader(cast(RawIOBase, file))


def _print_json(run_id: object, report: Report) -> None:
    interventions = [
        {
            "step": one.step,
            "action": one.finding.action,
            "watcher": one.finding.watcher,
            "reason": one.finding.reason,
        }
        for one in report.verdicts
    ]
    print(json.dumps({"id": run_id, "steps": report.steps, "interventions": interventions}))


def _print_findings(run_id: object, report: Report) -> None:
    if not report.verdicts:
        return
    print(f"{excerpt(as_text(run_id), 200)} ({_count(report.steps, 'step')})")
    for one in report.verdicts:
        if not one.again:
            found = one.finding
            print(f"  step {one.step:<4} {found.action:<6} {found.watcher}: {found.reason}")
    print()


def _print_summary(summary: Summary) -> None:
    print(f"{summary.touched} of {_count(summary.runs, 'run')} touched, {summary.halted} halted.")
    for watcher, runs in summary.watchers.most_common():
        print(f"  {watcher}: {_count(runs, 'run')}")
    print(f"Halts would have saved {summary.saved} of {_count(summary.requests, 'request')}.")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
