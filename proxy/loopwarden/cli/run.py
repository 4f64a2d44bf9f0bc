"""`loopwarden run`."""

import logging
import os
from typing import Annotated

import typer

from loopwarden.cli.support import (
    OptionalConfigFile,
    Shadow,
    UpstreamUrl,
    checked_url,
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
) -> None:
    """Run a command behind a proxy of its own, and sum up what happened."""
    from loopwarden.cli.child import supervise
    from loopwarden.service import CannotStart

    providers = _providers_in_environment()
    logs.configure(logs.LogFormat.TEXT)
    logs.log.setLevel(logging.WARNING)  # The terminal is the command's.
    overrides = Overrides(
        checked_url(upstream, "--upstream"), shadow, policy, private=True, providers=providers
    )
    with failing_on(ConfigError, CannotStart):
        status = run_async(supervise(command, config, overrides))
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
