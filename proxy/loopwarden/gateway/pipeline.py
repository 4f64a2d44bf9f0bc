"""The way of every request through the agents' port."""

import time
from collections.abc import Callable

from aiohttp import web

from loopwarden.config.loading import Providers
from loopwarden.config.settings import Settings
from loopwarden.dialects import routes
from loopwarden.dialects.base import Dialect
from loopwarden.dialects.bodies import Unreadable
from loopwarden.dialects.errors import ProxyError, Unchecked, UpstreamUnreachable
from loopwarden.dialects.routes import Endpoint
from loopwarden.gateway.actions.passthrough import Passer, pass_through
from loopwarden.gateway.inbound.auth import Caller, Directory
from loopwarden.gateway.inbound.body import Intake
from loopwarden.gateway.recording.labels import declare
from loopwarden.gateway.recording.prices import Prices
from loopwarden.gateway.reply.writer import error_reply
from loopwarden.gateway.stages import Stages
from loopwarden.gateway.upstream.client import Upstreams
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.tracking import note_reply_ended
from loopwarden.telemetry.logs import Lapses, origin
from loopwarden.telemetry.metrics import OTHER, Lapse, Metrics
from loopwarden.watchers.base import Action


class Gateway:
    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        metrics: Metrics,
        lapses: Lapses,
        providers: Providers,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._clock = clock
        self._providers = providers
        self._ledger = ledger
        self._metrics = metrics
        self._lapses = lapses
        self._intake = Intake()
        self._upstreams = Upstreams(metrics)
        self._stages = stages = Stages(ledger, metrics, lapses)
        self._passer = Passer(stages.chaining)
        self.journal, self.reviewer, self.reviews = stages.journal, stages.reviewer, stages.reviews
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self.directory = Directory(settings, self._upstreams, self._providers)
        self._stages.accountant.prices = Prices(settings.prices)
        declare(self._metrics, settings)

    def release_holds(self) -> None:
        """At shutdown. They stay open in the ledger, and their clients are told to resend."""
        self._stages.holder.closing = True

    async def close(self) -> None:
        await self._upstreams.session.close()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        dialect = routes.dialect_of_client(request.headers)
        try:
            route = routes.normalise(request.rel_url.raw_path)
            endpoint = routes.endpoint_of(route) if request.method == "POST" else None
            dialect = endpoint.dialect if endpoint else dialect
            self._upstreams.refuse_loop(request)
            caller = self.directory.identify(request.headers, request.method, route, dialect)
            self._intake.admit(request)
            if endpoint:
                return await self._supervise(request, caller, endpoint)
            self._metrics.requests[caller.name, OTHER, Action.FORWARD].inc()
            return await self._passer.pass_on(request, caller, route)
        except ProxyError as error:
            if not isinstance(error, UpstreamUnreachable):
                self._metrics.refusals[error.code].inc()
            return error_reply(dialect, error)
        finally:
            self._intake.release(request)

    async def _supervise(
        self, request: web.BaseRequest, caller: Caller, endpoint: Endpoint
    ) -> web.StreamResponse:
        arrived = self._clock()
        raw, dialect = await self._intake.read(request), endpoint.dialect
        stages, began = self._stages, time.monotonic()
        try:
            exchange = await stages.placer.place(request, caller, endpoint, raw, arrived)
            await stages.lineage.trace(exchange)
            await stages.judge.judge(exchange)
            if exchange.policy.mends:
                await stages.repairs.mend(exchange)
            exchange.prepared = exchange.outgoing()
        except ProxyError:
            raise
        except Exception as error:
            self._fail_open(error, caller, dialect)
            self._metrics.requests[caller.name, dialect.name, Action.FORWARD].inc()
            return await pass_through(request, caller, raw)
        self._metrics.overhead[dialect.name].observe(time.monotonic() - began)
        del raw  # So that the exchange can let go of it during a long stream.
        try:
            if exchange.compacts:
                return await stages.summaries.relay_compaction(exchange)
            if not exchange.is_step:
                return await pass_through(request, caller, exchange.prepared)
            try:
                response = await stages.forwarder.answer(exchange)
            finally:  # A client may hang up as soon as it has the last event.
                note_reply_ended(self._ledger, exchange.position, self._clock())
            await self._ledger.flush_for_replicas(exchange.position.opened)
            return response
        finally:
            self._metrics.requests[caller.name, dialect.name, exchange.action].inc()

    def _fail_open(self, error: Exception, caller: Caller, dialect: Dialect) -> None:
        """Raises `Unchecked` where access depends on reading the request."""
        is_body = isinstance(error, Unreadable)
        cause = str(error) if is_body else origin(error)
        if caller.is_bound_by_tool_rules or (caller.upstream.has_key and dialect.keeps_history):
            raise Unchecked(f"The request cannot be checked: {cause}.") from None
        self._lapses.report(
            Lapse.BODY if is_body else Lapse.INTERNAL,
            f"A request under key {caller.name} went on unsupervised: {cause}.",
        )
