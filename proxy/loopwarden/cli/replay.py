"""`loopwarden replay`."""

import sys
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from loopwarden.cli import replay_output as output
from loopwarden.cli.output import show
from loopwarden.cli.progress import progress
from loopwarden.cli.support import OptionalConfigFile, fail, failing_on, run_async, warn_of_plugins
from loopwarden.config.loading import load
from loopwarden.config.problems import ConfigError, unknown
from loopwarden.config.settings import DEFAULT, Settings
from loopwarden.dialects.bodies import Unreadable
from loopwarden.gateway.recording.prices import Prices
from loopwarden.ledger.locations import BadLocation, store_at
from loopwarden.ledger.store import StoreError, UnknownFormat
from loopwarden.replay.copies import Copies
from loopwarden.replay.judging import Replayer, Summary
from loopwarden.replay.logs import KNOWN, Logs
from loopwarden.replay.stored import Trial
from loopwarden.telemetry.logs import origin
from loopwarden.trajectory.text import printable


def replay(
    context: typer.Context,
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="PATH", help=f"Logs, or folders of them. `-` is stdin. {KNOWN}"),
    ] = None,
    config: OptionalConfigFile = None,
    policy: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="The policy to try. Without it, --store uses each key's own."
        ),
    ] = DEFAULT,
    store: Annotated[
        str | None,
        typer.Option(metavar="PATH|URL", help="Read a ledger, and say what would change."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Only a ledger's runs since 12h or 7d ago, or a date."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line for each run.")] = False,
) -> None:
    """Show what a policy would have done to the runs in logs, or in a ledger."""
    if bool(files) == bool(store):
        raise typer.BadParameter("give either logs, such as ~/.claude/projects, or --store")
    if since is not None and not store:
        raise typer.BadParameter("--since needs --store")
    warn_of_plugins()
    with failing_on(ConfigError):
        settings = load(config)
    if policy not in settings.policies:
        fail(f"--policy {policy}: {unknown('policy', policy, settings.policies)}")
    faults = _Faults()
    if store:
        start = 0.0 if since is None else _moment(since)
        source = context.get_parameter_source("policy")
        chosen = policy if source and source.name == "COMMANDLINE" else None
        run_async(_replay_store(store, start, Trial(settings, chosen, faults.crashed), as_json))
    else:
        _replay_logs(files or (), settings, policy, faults, as_json)
    if faults.count:
        errors = output.count(faults.count, "error")
        fail(f"Not everything could be judged: see the {errors} above.")


class _Faults:
    count = 0

    def tell(self, message: str) -> None:
        self.count += 1
        _note([message])

    def crashed(self, name: str, error: BaseException) -> None:
        self.tell(f"{name} crashed: {origin(error)}")


def _replay_logs(
    paths: Sequence[Path], settings: Settings, policy: str, faults: _Faults, as_json: bool
) -> None:
    prices = Prices(settings.prices, settings.fallback_price)
    replayer = Replayer(settings.policies[policy], faults.crashed, prices)
    logs, copies, summary = Logs(faults.tell, progress), Copies(), Summary()
    unpriced = set[str]()
    for conversation, where, is_session in logs.read(paths):
        try:
            recording = copies.without_known(replayer.digest(conversation))
        except Unreadable as error:
            faults.tell(f"{where}: {error}")
            continue
        if recording:
            report, name = replayer.replay(recording), conversation.name
            summary.add(report)
            unpriced.update(recording.unpriced)
            lines = output.run_lines(name, report, conversation.task if is_session else "")
            show(output.run_json(name, report), as_json, lines)
    if as_json or not summary.runs:
        _note(output.skipped_lines(logs))
    else:
        show({}, False, [*output.files_lines(logs), *output.summary_lines(summary, unpriced)])
    if not summary.runs:
        if not faults.count:
            _note([f"No run was found, so nothing was judged. {KNOWN}"])
        raise typer.Exit(1)


async def _replay_store(location: str, since: float, trial: Trial, as_json: bool) -> None:
    kinds, summary = Counter[str](), Summary()
    with failing_on(BadLocation, StoreError, UnknownFormat):
        store = store_at(location, read_only=True)
        try:
            await store.open()
            async for compared in trial.compare(store, since):
                kinds[output.kind_of_change(compared)] += 1
                summary.add(compared.report)
                show(output.change_json(compared), as_json, output.change_lines(compared))
        finally:
            await store.close()
    if trial.incomplete:
        _note([f"Skipped {output.count(trial.incomplete, 'run')} with steps missing."])
    _note(f"The ledger keeps too little to try {what}." for what in sorted(trial.untried))
    if not summary.runs:
        fail(f"The ledger holds no run{' from that period' if since else ''} to judge.")
    if not as_json:
        show({}, False, [*output.changes_lines(kinds), *output.summary_lines(summary)])


def _moment(since: str) -> float:
    from loopwarden.console.api.periods import moment
    from loopwarden.console.http import ApiError

    with failing_on(ApiError):
        return moment("--since", since, time.time())


def _note(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)
