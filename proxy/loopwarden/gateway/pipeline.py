"""The way of every request through the agents' port."""

import time

from aiohttp import web

from loopwarden.config.settings import DEFAULT, UNKNOWN, Settings
from loopwarden.dialects import routes
from loopwarden.dialects.base import Dialect
from loopwarden.dialects.bodies import Unreadable
from loopwarden.dialects.errors import (
    BadRequest,
    BodyTooLarge,
    Overloaded,
    ProxyError,
    UpstreamUnreachable,
)
from loopwarden.gateway.callers import Caller, Directory
from loopwarden.gateway.forwarding import Forwarder, outgoing
from loopwarden.gateway.journal import Journal
from loopwarden.gateway.judge import Judge
from loopwarden.gateway.relay import relay
from loopwarden.gateway.synthetic import error_reply, text_reply
from loopwarden.gateway.upstream import BROKEN_BODY, Upstreams
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision.wording import render
from loopwarden.telemetry.logs import Lapses, origin
from loopwarden.telemetry.metrics import OTHER, UPSTREAM_ERRORS, Lapse, Metrics
from loopwarden.watchers.base import Action

LARGEST_BODY = 128 << 20
"""For a supervised request, after decompression. Other routes are streamed and have no limit."""

MOST_OPEN_REQUESTS = 4_096
"""Upstream connections are not limited, since requests would queue for them unseen."""


class Gateway:
    def __init__(
        self, settings: Settings, ledger: Ledger, metrics: Metrics, lapses: Lapses
    ) -> None:
        self._metrics = metrics
        self._lapses = lapses
        self._open_requests = 0
        self._upstreams = Upstreams(metrics)
        journal = Journal(ledger, metrics)
        self._judge = Judge(ledger, journal, metrics, lapses)
        self._forwarder = Forwarder(self._judge, journal, metrics)
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self.directory = Directory(settings, self._upstreams)
        _declare(self._metrics, settings)

    def application(self) -> web.Application:
        application = web.Application(client_max_size=LARGEST_BODY)
        application.router.add_route("*", "/{path:(?s:.*)}", self.handle)
        return application

    async def close(self) -> None:
        await self._upstreams.session.close()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        dialect = None
        self._open_requests += 1
        try:
            route = routes.normalise(request.rel_url.raw_path)
            dialect = routes.dialect_of(route) if request.method == "POST" else None
            self._upstreams.refuse_loop(request)
            if self._open_requests > MOST_OPEN_REQUESTS:
                raise Overloaded(f"{MOST_OPEN_REQUESTS} requests are open already. Try again.")
            anthropic = "anthropic-version" in request.headers or route.startswith("/messages")
            caller = self.directory.identify(request.headers, request.method, route, anthropic)
            if dialect:
                return await self._supervise(request, caller, dialect)
            self._metrics.requests[caller.name, OTHER, Action.FORWARD].inc()
            return await _pass(request, caller, None)
        except ProxyError as error:
            if not isinstance(error, UpstreamUnreachable):
                self._metrics.refusals[error.code].inc()
            return error_reply(dialect or routes.CHAT, error)
        finally:
            self._open_requests -= 1

    async def _supervise(
        self, request: web.Request, caller: Caller, dialect: Dialect
    ) -> web.StreamResponse:
        raw = await _read(request)
        began = time.monotonic()
        try:
            exchange = await self._judge.judge(request, caller, dialect, raw)
            body = outgoing(exchange)
        except Exception as error:
            self._report(error, caller)
            self._metrics.requests[caller.name, dialect.name, Action.FORWARD].inc()
            return await _pass(request, caller, raw)
        self._metrics.overhead[dialect.name].observe(time.monotonic() - began)
        self._metrics.requests[caller.name, dialect.name, exchange.action].inc()
        if exchange.finding and exchange.action is Action.HALT:
            text = render(caller.policy.wording.halt, exchange.finding.evidence, quote=True)
            return text_reply(exchange, text)
        try:
            return await self._forwarder.forward(exchange, body)
        except UpstreamUnreachable as error:
            return error_reply(dialect, error, exchange.headers())

    def _report(self, error: Exception, caller: Caller) -> None:
        is_body = isinstance(error, Unreadable)
        cause = str(error) if is_body else origin(error)
        self._lapses.report(
            Lapse.BODY if is_body else Lapse.INTERNAL,
            f"A request under key {caller.name} went on unsupervised: {cause}.",
        )


async def _read(request: web.Request) -> bytes:
    too_large = f"The request is larger than {LARGEST_BODY >> 20} MiB."
    if (request.content_length or 0) > LARGEST_BODY:
        raise BodyTooLarge(too_large)
    try:
        return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise BodyTooLarge(too_large) from None
    except (web.RequestPayloadError, ConnectionError):
        raise BadRequest(BROKEN_BODY) from None


async def _pass(request: web.Request, caller: Caller, raw: bytes | None) -> web.StreamResponse:
    body = request.content if raw is None and request.body_exists else raw
    with await caller.upstream.send(request, body) as answer:
        return await relay(request, answer, {})


def _declare(metrics: Metrics, settings: Settings) -> None:
    dialects = [dialect.name for dialect in routes.DIALECTS]
    upstreams = {DEFAULT, *settings.upstreams}
    policies = {UNKNOWN: DEFAULT} | {key.name: key.policy for key in settings.keys}
    for key, name in policies.items():
        policy = settings.policies[name]
        metrics.requests.declare([key], dialects, (Action.FORWARD, Action.NUDGE, Action.HALT))
        metrics.interventions.declare(
            [key], policy.watching, (Action.NUDGE, Action.HALT), [policy.mode]
        )
        metrics.recoveries.declare([key], policy.watching, [policy.mode])
    metrics.tokens.declare(policies, ("input", "output", "cached"))
    metrics.edits_dropped.declare(policies)
    metrics.upstream_errors.declare(upstreams, UPSTREAM_ERRORS)
    metrics.first_byte.declare(upstreams)
    metrics.latency.declare(upstreams)
    metrics.overhead.declare(dialects)
