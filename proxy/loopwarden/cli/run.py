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

    anthropic = _base_url("ANTHROPIC_BASE_URL")
    providers = Providers(
        openai=_base_url("OPENAI_BASE_URL") or _base_url("OPENAI_API_BASE"),
        # Anthropic's SDKs add the version themselves, and OpenAI's expect it in the base URL.
        anthropic=anthropic and _with_version(anthropic),
    )
    logs.configure(logs.LogFormat.TEXT)
    logs.log.setLevel(logging.WARNING)  # The terminal is the command's.
    overrides = Overrides(
        checked_url(upstream, "--upstream"), shadow, policy, private=True, providers=providers
    )
    with failing_on(ConfigError, CannotStart):
        status = run_async(supervise(command, config, overrides))
    raise typer.Exit(status)


def _base_url(variable: str) -> str | None:
    return checked_url(os.environ.get(variable, "").strip(), variable)


def _with_version(url: str) -> str:
    base, mark, query = url.partition("?")
    return f"{base.rstrip('/').removesuffix('/v1')}/v1{mark}{query}"
