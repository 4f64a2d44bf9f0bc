"""Puts the parts together, and runs them on two ports."""

import asyncio
import os
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from aiohttp import web
from yarl import URL

from loopwarden.config.loading import Overrides, load_to_serve
from loopwarden.config.problems import ConfigError
from loopwarden.config.reloading import follow
from loopwarden.config.settings import Settings
from loopwarden.console import app, probes
from loopwarden.console.api import status
from loopwarden.console.api.opinions import OpinionRoutes
from loopwarden.console.api.schema import Status
from loopwarden.console.tokens import new_token
from loopwarden.gateway.recording.prices import load_price_list
from loopwarden.gateway.server import Gateway
from loopwarden.gateway.tracing.switch import start_tracing
from loopwarden.gateway.upstream.client import LARGEST_HEADER
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.locations import BadLocation, store_at
from loopwarden.ledger.store import InUse, Store
from loopwarden.telemetry.logs import Lapses, log
from loopwarden.telemetry.metrics import Lapse, Metrics
from loopwarden.watchers.table import INSTALLED
from loopwarden.webhooks.sender import WebhookSender

DRAIN_S = 30.0
"""How long open requests may take to finish once the process is told to stop."""

UNREAD_S = 300.0
"""How long a client may leave a reply unread. The kernel then closes its connection."""

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


class CannotStart(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Options:
    config: Path | None = None
    overrides: Overrides = field(default_factory=Overrides)
    host: str = "127.0.0.1"
    port: int = 4100
    admin_host: str = "127.0.0.1"
    admin_port: int = 4101
    store: str | None = None
    admin_token: str | None = field(default=None, repr=False)
    """Without one, the service makes its own."""
    drain_s: float = DRAIN_S
    clock: Callable[[], float] = time.time
    """Times the gaps between replies and requests."""
    max_usd: float | None = None
    may_trace: bool = False
    """Whether the `OTEL_*` variables are heeded."""


class Service:
    def __init__(self, options: Options) -> None:
        settings = load_to_serve(options.config, options.overrides)
        self.metrics = Metrics()
        self.lapses = lapses = Lapses(self.metrics)
        for fault in INSTALLED.faults:
            lapses.report(Lapse.PLUGIN, fault)
        self.ledger = Ledger(_store(options.store), self.metrics, lapses)
        self.ledger.settings = settings
        self.ledger.balances.max_usd = options.max_usd
        self.gateway = Gateway(
            settings, self.ledger, self.metrics, lapses, options.overrides.providers, options.clock
        )
        self.webhooks = WebhookSender(self.metrics, self.ledger)
        self.webhooks.configure(settings)
        self.gateway.journal.listeners.append(self.webhooks.send)
        self.admin_token = options.admin_token or new_token()
        self.ready = False
        self.url = self.admin_url = URL()
        self.config_error = ""
        """Why the configuration file, as it now stands, was refused."""

    @property
    def sign_in_url(self) -> str:
        """The token is in the fragment, which a browser sends to nobody."""
        console = self.gateway.directory.settings.console.url or self.admin_url
        return f"{console}/#token={quote(self.admin_token, safe='')}"

    def reload(self, settings: Settings) -> None:
        self.gateway.configure(settings)
        self.webhooks.configure(settings)
        self.ledger.settings = settings
        self.metrics.reloads["ok"].inc()
        self.metrics.config_ok.set(1)
        self.config_error = ""
        log.info("Reloaded the configuration.")

    def refuse_reload(self, error: ConfigError) -> None:
        self.metrics.reloads["error"].inc()
        self.metrics.config_ok.set(0)
        self.config_error = str(error)
        log.error(f"Kept the old configuration, because the new one is not valid: {error}")


@asynccontextmanager
async def running(options: Options) -> AsyncIterator[Service]:
    """Raises `ConfigError`, `UnknownFormat` or `CannotStart`. On leaving, open requests drain."""
    service = Service(options)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(service.gateway.close)
        stack.push_async_callback(service.webhooks.close)
        try:
            await service.ledger.open()
        except InUse as error:
            raise CannotStart(str(error)) from None
        stack.push_async_callback(service.ledger.close)
        _keep_running(stack, service.ledger.maintain())
        stack.push_async_callback(service.gateway.reviews.close)
        await service.gateway.reviewer.prepare()
        if options.config:
            changes = follow(
                options.config, options.overrides, service.reload, service.refuse_reload
            )
            _keep_running(stack, changes)
        console = app.application(
            service.ledger,
            lambda: service.gateway.directory.settings,
            service.admin_token,
            options.admin_host,
            probes.routes(
                service.metrics, lambda: service.ready, service.gateway.journal.stuck_runs.count
            ),
        )
        opinions = OpinionRoutes(service.ledger, service.gateway.reviewer)
        stack.push_async_callback(opinions.close)
        console.add_routes(opinions.routes())
        console.add_routes(status.routes(lambda: Status(str(service.url), service.config_error)))
        service.admin_url = await listen(stack, console, options.admin_host, options.admin_port)
        service.webhooks.console_url = str(service.admin_url)
        handle: Handler = service.gateway.handle
        if options.may_trace and (tracing := start_tracing(service.lapses)):
            stack.push_async_callback(tracing.exporter.close)
            service.gateway.journal.observers.append(tracing)
            handle = tracing.around(handle)
        service.url = await listen(stack, handle, options.host, options.port, options.drain_s)
        stack.callback(service.gateway.release_holds)
        _keep_running(stack, asyncio.to_thread(load_price_list))
        service.ready = True
        try:
            yield service
        finally:
            service.ready = False


def _store(location: str | None) -> Store:
    try:
        return store_at(location)
    except BadLocation as error:
        raise CannotStart(str(error)) from None


def _keep_running(stack: AsyncExitStack, work: Coroutine[None, None, None]) -> None:
    task = asyncio.create_task(work)

    async def stop() -> None:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    stack.push_async_callback(stop)


async def listen(
    stack: AsyncExitStack,
    served: web.Application | Handler,
    host: str,
    port: int,
    drain_s: float = 2.0,
) -> URL:
    """A bare handler is given every request, and spares each the cost of a router."""
    settings: dict[str, Any] = {
        "access_log": None,
        # A client that leaves must cancel its upstream request.
        "handler_cancellation": True,
        "max_line_size": LARGEST_HEADER,
        "max_field_size": LARGEST_HEADER,
    }
    patience = drain_s / 2  # aiohttp waits this long twice.
    runner: web.BaseRunner
    if isinstance(served, web.Application):
        runner = web.AppRunner(served, shutdown_timeout=patience, **settings)
    else:
        runner = web.ServerRunner(web.Server(served, **settings), shutdown_timeout=patience)
    loop = asyncio.get_running_loop()
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    try:
        assert runner.server is not None
        listener = await loop.create_server(runner.server, host, port, backlog=2048)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise CannotStart(f"Cannot listen on {host}:{port}: {cause}.") from None
    stack.callback(listener.close)
    for one in listener.sockets if hasattr(socket, "TCP_USER_TIMEOUT") else ():
        one.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, round(UNREAD_S * 1_000))
    reachable = "127.0.0.1" if host in ("0.0.0.0", "::", "") else host
    return URL.build(scheme="http", host=reachable, port=listener.sockets[0].getsockname()[1])
