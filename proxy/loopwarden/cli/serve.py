"""`loopwarden serve`."""

import asyncio
import gc
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from loopwarden.cli.support import (
    OptionalConfigFile,
    Shadow,
    UpstreamUrl,
    checked_url,
    failing_on,
    on_stop_signal,
    run_async,
)
from loopwarden.config.loading import Overrides
from loopwarden.config.problems import ConfigError
from loopwarden.telemetry import logs

if TYPE_CHECKING:
    from loopwarden.service import Options

GC_ALLOCATIONS = 20_000
OPEN_FILES = 16_384
"""An open request takes two. Many systems allow 1,024 unless a process asks for more."""

_M_ARENA_MAX = -8


def serve(
    config: OptionalConfigFile = None,
    upstream: UpstreamUrl = None,
    host: Annotated[
        str, typer.Option(envvar="LOOPWARDEN_HOST", help="The address for agents.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(envvar="LOOPWARDEN_PORT", min=0, max=65535, help="The port for agents.")
    ] = 4100,
    admin_host: Annotated[
        str, typer.Option(envvar="LOOPWARDEN_ADMIN_HOST", help="The address for operators.")
    ] = "127.0.0.1",
    admin_port: Annotated[
        int,
        typer.Option(
            envvar="LOOPWARDEN_ADMIN_PORT", min=0, max=65535, help="The port for operators."
        ),
    ] = 4101,
    store: Annotated[
        str | None,
        typer.Option(
            envvar="LOOPWARDEN_STORE",
            metavar="PATH|URL",
            help="A SQLite file, or redis://… for replicas. By default, in your state directory.",
        ),
    ] = None,
    shadow: Shadow = False,
    drain: Annotated[
        int,
        typer.Option(
            envvar="LOOPWARDEN_DRAIN",
            min=1,
            max=86_400,
            metavar="SECONDS",
            help="How long open requests may take to finish after SIGTERM.",
        ),
    ] = 30,
    log_format: Annotated[
        logs.LogFormat, typer.Option(envvar="LOOPWARDEN_LOG_FORMAT", help="How to write the log.")
    ] = logs.LogFormat.TEXT,
) -> None:
    """Run the proxy."""
    from loopwarden.ledger.store import UnknownFormat
    from loopwarden.service import CannotStart, Options

    overrides = Overrides(checked_url(upstream, "--upstream"), shadow)
    logs.configure(log_format)
    _allow_open_files()
    _use_one_heap()
    token = os.environ.get("LOOPWARDEN_ADMIN_TOKEN", "").strip() or None
    options = Options(
        config, overrides, host, port, admin_host, admin_port, store, token, drain, may_trace=True
    )
    with failing_on(ConfigError, UnknownFormat, CannotStart):
        run_async(_serve(options))


def _allow_open_files() -> None:
    with suppress(ImportError, OSError, ValueError):  # Windows has no such limit.
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(OPEN_FILES, hard)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _use_one_heap() -> None:
    """glibc reserves 64 MiB for each thread's own heap, which counts against `ulimit -v`."""
    if sys.platform == "linux":
        with suppress(ImportError, AttributeError):  # Other C libraries have no such setting.
            import ctypes

            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


async def _serve(options: "Options") -> None:
    from loopwarden.dialects.routes import PROVIDERS
    from loopwarden.service import running

    stopping = asyncio.Event()
    on_stop_signal(stopping.set)
    async with running(options) as service:
        mode = "in shadow mode" if options.overrides.shadow else "for loops"
        console = f"{service.admin_url}/" if options.admin_token else service.sign_in_url
        exports = "".join(
            f"  export {one.url_variables[0]}={one.url_for_sdk(str(service.url))}\n"
            for one in PROVIDERS
        )
        print(
            f"Loopwarden is watching {mode}. Point your agent at it:\n\n"
            f"{exports}\n"
            f"Console: {console}\n"
            f"Metrics: {service.admin_url}/metrics",
            flush=True,
        )
        # What is alive now stays so, and requests make few cycles: collect less, and less often.
        gc.freeze()
        gc.set_threshold(GC_ALLOCATIONS)
        await stopping.wait()
