"""`loopwarden check` and `loopwarden keys`."""

import getpass
import sys
import time
from typing import Annotated

import typer

from loopwarden.cli.support import ConfigFile, fail, failing_on, warn_of_plugins
from loopwarden.config import keys as key_file
from loopwarden.config.expiry import moment_of, spelt
from loopwarden.config.loading import load, missing_here, read_document
from loopwarden.config.problems import ConfigError
from loopwarden.config.settings import DEFAULT, KeySettings

keys = typer.Typer(help="Manage the API keys that the settings list.", no_args_is_help=True)

KeyName = Annotated[str, typer.Argument(help="Stands for the key in metrics and logs.")]


def check(config: ConfigFile) -> None:
    """Check a configuration file."""
    warn_of_plugins()
    with failing_on(ConfigError):
        settings = load(config)
        if missing := list(missing_here(settings)):
            print("`serve` would not start on this machine:", file=sys.stderr)
            print(ConfigError(config, missing, read_document(config)), file=sys.stderr)
    for key in settings.keys:
        if key.has_expired(time.time()) and not key.revoked:
            print(f"Warning: key {key.name} {_standing(key)}.", file=sys.stderr)
    print(
        f"{config} is valid. Policies: {', '.join(settings.policies)}. Keys: {len(settings.keys)}."
    )


@keys.command()
def add(
    name: KeyName,
    config: ConfigFile,
    policy: Annotated[str, typer.Option(help="The key's policy.")] = DEFAULT,
    upstream: Annotated[str, typer.Option(help="The key's upstream.")] = DEFAULT,
    ask: Annotated[
        bool, typer.Option("--stdin", help="Insist on an existing key; at a terminal, ask for it.")
    ] = False,
    expires: Annotated[
        str | None,
        typer.Option(metavar="DATE", help="Refuse it from this date or time on, in UTC."),
    ] = None,
) -> None:
    """Make a key and show it once, or take an existing one on standard input."""
    expiry = "" if expires is None else _expiry(expires)
    given = _given_key(ask)
    key = given or key_file.new_key()
    with failing_on(ConfigError):
        key_file.add(config, name, key, policy, upstream, expiry)
        target = load(config).upstreams.get(upstream)
    if given:
        print(f"Added {name}. Only the key's digest is stored.")
        return
    print(f"Added {name}. Only its digest is stored, so copy the key now:", file=sys.stderr)
    print(key)
    if target is None or target.api_key_env is None:
        print(
            f"Upstream `{upstream}` has no `api_key_env`, so this key would be passed on to it. "
            "To list a provider's key instead, pipe it to this command.",
            file=sys.stderr,
        )


@keys.command("list")
def list_keys(config: ConfigFile) -> None:
    """List the keys."""
    with failing_on(ConfigError):
        listed = load(config).keys
    rows = [("NAME", "POLICY", "UPSTREAM", "")]
    rows += [(k.name, k.policy, k.upstream, _standing(k)) for k in listed]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


@keys.command()
def remove(name: KeyName, config: ConfigFile) -> None:
    """Remove a key from the list. To refuse it, use `revoke`."""
    with failing_on(ConfigError):
        key_file.remove(config, name)
        settings = load(config)
    print(f"Removed {name}.")
    default = settings.upstreams.get(DEFAULT)
    if settings.unknown_keys == "pass" and not (default and default.api_key_env):
        print(
            "The key still passes, now under the default policy, because `unknown_keys` is `pass`. "
            "To refuse it, set `unknown_keys: reject`, or add it again and use `keys revoke`.",
            file=sys.stderr,
        )


@keys.command()
def revoke(name: KeyName, config: ConfigFile) -> None:
    """Refuse a key from now on, whatever `unknown_keys` says."""
    with failing_on(ConfigError):
        key_file.revoke(config, name)
    print(f"Revoked {name}. It is refused for as long as it stays listed.")


def _standing(key: KeySettings) -> str:
    if key.revoked:
        return "revoked"
    if key.expires is None:
        return ""
    return f"{'expired' if key.has_expired(time.time()) else 'expires'} on {spelt(key.expires)}"


def _expiry(written: str) -> str:
    try:
        moment = moment_of(written)
    except ValueError as error:
        fail(f"--expires {error}.")
    if moment.timestamp() <= time.time():
        fail(f"--expires must be in the future, and {spelt(moment)} is not.")
    return moment.isoformat()


def _given_key(ask: bool) -> str:
    if sys.stdin.isatty():
        typed = getpass.getpass("Key: ") if ask else ""
    else:
        typed = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    key = typed.strip()
    if (ask and not key) or len(key.split()) > 1 or not (key.isascii() and key.isprintable()):
        fail("Standard input must hold one key in ASCII, and nothing else.")
    return key
