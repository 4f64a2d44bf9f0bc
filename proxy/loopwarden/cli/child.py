"""Runs a command behind a private proxy. All that we say goes to stderr."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import json

from loopwarden.cli.summary import Tally, lines_of, summarise
from loopwarden.config.settings import DEFAULT, Settings
from loopwarden.dialects.routes import PROVIDERS
from loopwarden.gateway.recording.notices import Notice
from loopwarden.service import Options, running
from loopwarden.trajectory.text import excerpt, printable
from loopwarden.watchers.base import Action
from loopwarden.webhooks.payloads import EVENTS, HEADLINES, link_to

HALTED = 3
CANNOT_START = 127
DAY_IS_FORGOTTEN = (
    "Warning: a `day` budget counts this command alone, since its ledger is deleted at the end. "
    "Keep the ledger with --store."
)
FORWARDED_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
SENT_BY_TERMINAL = ("SIGINT", "SIGQUIT")


async def supervise(
    command: Sequence[str], options: Options, fail_on_halt: bool, summary_file: Path | None
) -> int:
    """Run the command behind a proxy, and return the status to exit with."""
    # An earlier job's summary must not pass for this one's, nor a bad path cost a whole job.
    if summary_file and not _write(summary_file, b""):
        return 1
    tally = Tally()
    with TemporaryDirectory(prefix="loopwarden-") as folder:
        store = options.store or f"{folder}/ledger.db"
        async with running(replace(options, store=store)) as service:
            service.gateway.journal.observers.append(tally)
            service.gateway.journal.listeners.append(
                lambda notice: _announce(notice, str(service.admin_url))
            )
            _say(f"Console: {service.sign_in_url}")
            if not options.store and _has_day_budget(service.gateway.directory.settings):
                _say(DAY_IS_FORGOTTEN)
            status = await _status_of(command, str(service.url))

    command_status = CANNOT_START if status is None else status
    exit_status = command_status or (HALTED if fail_on_halt and tally.halted else 0)
    summary = summarise(service, tally, command_status, exit_status)
    if status is not None:
        for line in lines_of(summary, service.metrics, tally.unpriced):
            _say(line)
    if summary_file and not _write(summary_file, json.format(json.encode(summary)) + b"\n"):
        return exit_status or 1
    return exit_status


async def _status_of(command: Sequence[str], url: str) -> int | None:
    """The command's exit status as a shell would give it, or None if it cannot start."""
    try:
        status = await _wait_for(command, _environment(os.environ, url))
    except OSError as error:
        _say(f"Cannot start `{command[0]}`: {error.strerror}.")
        return None
    return status if status >= 0 else 128 - status


def _has_day_budget(settings: Settings) -> bool:
    in_use = {DEFAULT, *(name for key in settings.keys for name in key.policies)}
    meters = (meter for name in in_use for meter in settings.policies[name].metered)
    return any(meter.startswith("day.") for meter in meters)


def _write(path: Path, content: bytes) -> bool:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        _say(f"Cannot write the summary to {path}: {error.strerror}.")
        return False
    return True


def _environment(ours: Mapping[str, str], url: str) -> dict[str, str]:
    theirs = dict(ours)
    theirs.pop("LOOPWARDEN_ADMIN_TOKEN", None)  # An agent must not decide its own holds.
    for provider in PROVIDERS:
        usual, *older = provider.url_variables
        for variable in (usual, *ours.keys() & older):
            theirs[variable] = provider.url_for_sdk(url)
    if any(name.lower() in ("http_proxy", "all_proxy") for name in ours):
        direct = ours.get("no_proxy") or ours.get("NO_PROXY")
        if direct != "*":
            theirs["no_proxy"] = theirs["NO_PROXY"] = ",".join(filter(None, (direct, "127.0.0.1")))
    return theirs


async def _wait_for(command: Sequence[str], environment: Mapping[str, str]) -> int:
    loop = asyncio.get_running_loop()

    def pass_on(number: int, frame: object) -> None:
        # A terminal signals the command too, and a second Ctrl-C means something else to many.
        if not (signal.Signals(number).name in SENT_BY_TERMINAL and _in_foreground()):
            loop.call_soon_threadsafe(lambda: child.send_signal(number))

    numbers = [getattr(signal, name) for name in FORWARDED_SIGNALS if hasattr(signal, name)]
    before = {
        number: signal.signal(number, pass_on)
        for number in numbers
        if signal.getsignal(number) != signal.SIG_IGN  # As under nohup, which the command inherits.
    }
    try:
        child = subprocess.Popen(command, env=environment, close_fds=False)
        return await asyncio.to_thread(child.wait)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with Path(os.ctermid()).open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _announce(notice: Notice, console: str) -> None:
    if notice.action in EVENTS and not notice.shadow:
        link = "" if notice.action is Action.HALT else link_to(notice, console)
        _say(f"{HEADLINES[EVENTS[notice.action]]}. {excerpt(notice.reason, 400)} {link}")


def _say(line: str) -> None:
    with suppress(OSError):  # A reader that has gone must not cost the command its status.
        print(f"loopwarden: {printable(line).rstrip()}", file=sys.stderr, flush=True)
