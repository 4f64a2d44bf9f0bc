"""What the commands share."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, NoReturn, TypeVar

import typer

from loopwarden.config.settings import check_base_url
from loopwarden.watchers.table import INSTALLED

T = TypeVar("T")

_CONFIG = typer.Option(envvar="LOOPWARDEN_CONFIG", metavar="FILE", help="The YAML settings.")
ConfigFile = Annotated[Path, _CONFIG]
OptionalConfigFile = Annotated[Path | None, _CONFIG]
UpstreamUrl = Annotated[
    str | None,
    typer.Option(
        "--upstream",
        envvar="LOOPWARDEN_UPSTREAM",
        metavar="URL",
        help="The model API's base URL. Without it, OpenAI or Anthropic, to suit the client.",
    ),
]
Shadow = Annotated[
    bool,
    typer.Option("--shadow", envvar="LOOPWARDEN_SHADOW", help="Record findings, and enforce none."),
]


def checked_url(url: str | None, source: str) -> str | None:
    """Check a base URL, or end the command and blame `source`, an option or a variable."""
    try:
        return check_base_url(url) if url else None
    except ValueError as error:
        fail(f"{source} {error}")


def fail(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    raise typer.Exit(1)


def has_no_subcommand(context: typer.Context) -> bool:
    """Whether no subcommand follows. One that does would never see the options in front of it."""
    if context.invoked_subcommand is None:
        return True
    sources = map(context.get_parameter_source, context.params)
    if any(source and source.name == "COMMANDLINE" for source in sources):
        fail(f"Put the options after `{context.invoked_subcommand}`.")
    return False


def warn_of_plugins() -> None:
    for fault in INSTALLED.faults:
        print(fault, file=sys.stderr)


@contextmanager
def failing_on(*errors: type[Exception]) -> Iterator[None]:
    """Shows these errors as their message alone, since they are the user's to mend."""
    try:
        yield
    except errors as error:
        fail(str(error))


def run_async(main: Coroutine[Any, Any, T]) -> T:
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)


def on_stop_signal(action: Callable[[], object]) -> None:
    """Has the running loop call `action`. The same signal again ends the process at once."""
    loop = asyncio.get_running_loop()

    def stop(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(action)

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
