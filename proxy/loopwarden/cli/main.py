"""The table of commands."""

import io
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from loopwarden.cli import replay, serve, settings
from loopwarden.cli.support import run_async

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    # Typer's own tracebacks can show local variables, and so keys.
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"loopwarden {version('loopwarden')}")
        raise typer.Exit


@app.callback()
def main(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """A reverse proxy that supervises agents' tool loops."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A model's text may not fit the locale.
        sys.stdout.reconfigure(errors="backslashreplace")


def demo() -> None:
    """Watch three scripted agents go through the proxy. Needs no key and no network."""
    from loopwarden.demo.tour import tour

    run_async(tour())


app.command()(serve.serve)
app.command()(demo)
app.command()(replay.replay)
app.command()(settings.check)
app.add_typer(settings.keys, name="keys")
