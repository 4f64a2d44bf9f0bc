"""Runs a command behind a private proxy. All that we say goes to stderr."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from loopwarden.config.loading import Overrides
from loopwarden.dialects.routes import PROVIDERS
from loopwarden.gateway.recording.journal import Notice
from loopwarden.service import Options, running
from loopwarden.telemetry.metrics import Metrics
from loopwarden.trajectory.text import excerpt, printable
from loopwarden.watchers.base import Action
from loopwarden.webhooks.payloads import EVENTS, HEADLINES, link_to

CANNOT_START = 127
FORWARDED_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
SENT_BY_TERMINAL = ("SIGINT", "SIGQUIT")


async def supervise(command: Sequence[str], config: Path | None, overrides: Overrides) -> int:
    """Run the command behind a proxy, and return its exit status as a shell would give it."""
    with TemporaryDirectory(prefix="loopwarden-") as folder:
        options = Options(config, overrides, port=0, admin_port=0, store=f"{folder}/ledger.db")
        async with running(options) as service:
            service.gateway.journal.listeners.append(
                lambda notice: _announce(notice, str(service.admin_url))
            )
            _say(f"Console: {service.sign_in_url}")
            try:
                status = await _wait_for(command, _environment(os.environ, str(service.url)))
            except OSError as error:
                _say(f"Cannot start `{command[0]}`: {error.strerror}.")
                return CANNOT_START
    for line in _summary(service.metrics):
        _say(line)
    return status if status >= 0 else 128 - status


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
    if notice.action in EVENTS:
        link = "" if notice.action is Action.HALT else link_to(notice, console)
        _say(f"{HEADLINES[EVENTS[notice.action]]}. {excerpt(notice.reason, 400)} {link}")


def _summary(metrics: Metrics) -> list[str]:
    total = metrics.total
    if not total("requests") + total("refusals"):
        variables = " or ".join(provider.url_variables[0] for provider in PROVIDERS)
        return [f"No request came. Does the command read {variables}?"]

    def interventions(mode: str) -> str:
        counts = {one: total("interventions", action=one, mode=mode) for one in Action}
        return ", ".join(f"{count} {action}" for action, count in counts.items() if count)

    lines = [
        f"Requests: {total('requests'):,}. "
        f"Tokens: {total('tokens', kind='input'):,} in, {total('tokens', kind='output'):,} out. "
        f"Interventions: {interventions('enforce') or 'none'}."
    ]
    notes = {
        "In shadow mode, recorded only": interventions("shadow"),
        "Recovered after a nudge": total("recoveries", mode="enforce"),
        "Requests refused": total("refusals"),
        "Upstream errors": total("upstream_errors"),
    }
    return lines + [f"{label}: {value}." for label, value in notes.items() if value]


def _say(line: str) -> None:
    with suppress(OSError):  # A reader that has gone must not cost the command its status.
        print(f"loopwarden: {printable(line).rstrip()}", file=sys.stderr, flush=True)
