"""`loopwarden demo`."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Annotated

import typer

from loopwarden.cli.support import fail, failing_on, on_stop_signal, run_async
from loopwarden.config.settings import check_base_url

MODEL_PORT = 4102
"""Proxies that were started elsewhere have to know where the model will be."""


def demo(
    live: Annotated[
        bool, typer.Option("--live", help="Keep sample agents running, with the console to try.")
    ] = False,
    proxy: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="Send the live agents to this proxy. Repeat for several."),
    ] = None,
    print_config: Annotated[
        bool, typer.Option("--print-config", help="Print the settings that such a proxy needs.")
    ] = False,
    model_host: Annotated[str, typer.Option(help="The scripted model's address.")] = "127.0.0.1",
    model_port: Annotated[
        int | None,
        typer.Option(
            min=1, max=65535, help=f"Its port. {MODEL_PORT} with --proxy, or else a free one."
        ),
    ] = None,
    admin_port: Annotated[
        int, typer.Option(min=0, max=65535, help="The live console's port. 0 is a free one.")
    ] = 0,
    pace: Annotated[float, typer.Option(min=0, help="Seconds that a live step takes.")] = 1.5,
    rounds: Annotated[
        int | None, typer.Option(min=1, help="End when each live agent has done this many tasks.")
    ] = None,
) -> None:
    """Watch scripted agents go through the proxy. Needs no key and no network."""
    if print_config:
        from loopwarden.demo.samples import configuration

        host = "127.0.0.1" if model_host in ("0.0.0.0", "::", "") else model_host
        host = f"[{host}]" if ":" in host else host
        print(configuration(f"http://{host}:{model_port or MODEL_PORT}/v1"), end="")
    elif live or proxy:
        from loopwarden.demo.live import Plan
        from loopwarden.demo.live import live as keep_running
        from loopwarden.service import CannotStart

        try:
            urls = [check_base_url(url).rstrip("/").removesuffix("/v1") for url in proxy or ()]
        except ValueError as error:
            fail(f"--proxy {error}")
        port = model_port or (MODEL_PORT if proxy else 0)
        plan = Plan([f"{url}/v1" for url in urls], model_host, port, admin_port, pace, rounds)
        with failing_on(CannotStart):
            run_async(_until_signalled(keep_running(plan)))
    else:
        from loopwarden.demo.tour import tour

        run_async(tour())


async def _until_signalled(work: Coroutine[None, None, None]) -> None:
    task = asyncio.create_task(work)
    on_stop_signal(task.cancel)
    with suppress(asyncio.CancelledError):
        await task
