"""`loopwarden run`."""

import logging
import math
import os
from pathlib import Path
from typing import Annotated

import typer

from loopwarden.cli.support import (
    OptionalConfigFile,
    Shadow,
    UpstreamUrl,
    checked_url,
    fail,
    failing_on,
    run_async,
)
from loopwarden.config.loading import Overrides, Providers
from loopwarden.config.problems import ConfigError
from loopwarden.dialects.routes import PROVIDERS
from loopwarden.telemetry import logs


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", show_default=False)],
    config: OptionalConfigFile = None,
    policy: Annotated[
        str | None, typer.Option(metavar="NAME", help="The policy for every key.")
    ] = None,
    upstream: UpstreamUrl = None,
    shadow: Shadow = False,
    fail_on_halt: Annotated[
        bool,
        typer.Option(
            "--fail-on-halt", help="Exit with 3 if a run ended halted and the command succeeded."
        ),
    ] = False,
    max_usd: Annotated[
        float | None,
        typer.Option(
            metavar="N",
            help="Halt every run once the command has spent N US dollars in all, "
            "and any run whose model has no price.",
        ),
    ] = None,
    summary: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write what happened here, as JSON.")
    ] = None,
    store: Annotated[
        str | None,
        typer.Option(
            metavar="PATH|URL",
            help="Keep the ledger in a SQLite file, or at redis://…. By default, it is deleted.",
        ),
    ] = None,
) -> None:
    """Run a command behind a proxy of its own, and sum up what happened."""
    from loopwarden.cli.child import supervise
    from loopwarden.ledger.store import UnknownFormat
    from loopwarden.service import CannotStart, Options

    if max_usd is not None and not 0 < max_usd < math.inf:
        fail("--max-usd must be an amount above 0, such as 2.50.")
    providers = _providers_in_environment()
    logs.configure(logs.LogFormat.TEXT)
    logs.log.setLevel(logging.WARNING)  # The terminal is the command's.
    overrides = Overrides(
        checked_url(upstream, "--upstream"), shadow, policy, private=True, providers=providers
    )
    options = Options(
        config, overrides, port=0, admin_port=0, store=store, max_usd=max_usd, may_trace=True
    )
    with failing_on(ConfigError, UnknownFormat, CannotStart):
        status = run_async(supervise(command, options, fail_on_halt, summary))
    raise typer.Exit(status)


def _providers_in_environment() -> Providers:
    """Find the base URLs that the command would have used without the proxy."""
    urls = {}
    for provider in PROVIDERS:
        for variable in provider.url_variables:
            if url := checked_url(os.environ.get(variable, "").strip(), variable):
                urls[provider] = provider.url_from_sdk(url)
                break
    return urls
