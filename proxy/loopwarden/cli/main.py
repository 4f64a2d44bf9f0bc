"""The table of commands."""

import io
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from loopwarden.cli import demo, holds, replay, report, run, runs, serve, settings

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


app.command()(serve.serve)
app.command(context_settings={"allow_interspersed_args": False})(run.run)
app.command()(demo.demo)
app.command()(replay.replay)
app.command()(settings.check)
app.command()(report.report)
app.add_typer(runs.runs, name="runs")
app.add_typer(holds.holds, name="holds")
app.add_typer(settings.keys, name="keys")
