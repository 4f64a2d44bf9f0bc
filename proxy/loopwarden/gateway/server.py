"""Admits each request to the agents' port, and sends it down the pipeline or past it."""

import time
from collections.abc import Callable

from aiohttp import web

from loopwarden.config.loading import Providers
from loopwarden.config.settings import Settings
from loopwarden.dialects import routes
from loopwarden.dialects.errors import ProxyError, UpstreamUnreachable
from loopwarden.gateway.actions.passthrough import Passthrough
from loopwarden.gateway.inbound.auth import Directory
from loopwarden.gateway.inbound.body import Intake
from loopwarden.gateway.pipeline import Pipeline
from loopwarden.gateway.recording.labels import declare
from loopwarden.gateway.recording.prices import Prices
from loopwarden.gateway.recording.recorder import Recorder
from loopwarden.gateway.reply.writer import error_reply
from loopwarden.gateway.upstream.client import Upstreams
from loopwarden.ledger.chains import Chains
from loopwarden.ledger.ledger import Ledger
from loopwarden.reviewer.consulting import Reviewer
from loopwarden.reviewer.scheduling import Reviews
from loopwarden.telemetry.logs import Lapses
from loopwarden.telemetry.metrics import OTHER, Metrics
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
        self._providers = providers
        self._metrics = metrics
        self._intake = Intake(settings.shares)
        self._cache = ledger.cache
        self._upstreams = Upstreams(metrics)
        self._record = Recorder(ledger, metrics)
        self._passthrough = Passthrough(Chains(ledger), self._record.background)
        self.journal = self._record.journal
        self.reviewer = Reviewer(ledger, metrics, self._record.spend.cost)
        self.reviews = Reviews(ledger, self.reviewer, lapses)
        self._pipeline = Pipeline(ledger, self._record, self.reviews, metrics, lapses, clock)
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self.directory = Directory(settings, self._upstreams, self._providers)
        self._record.spend.prices = Prices(settings.prices, settings.fallback_price)
        self._intake.shares = settings.shares
        self._cache.limit = settings.shares.runs
        declare(self._metrics, settings)

    def release_holds(self) -> None:
        self._pipeline.holds.close()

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
                try:
                    return await self._pipeline.supervise(request, caller, endpoint, self._intake)
                finally:
                    caller.end_trial()
            await self._passthrough.check(request, caller, route)
            self._metrics.requests[caller.name, OTHER, Action.FORWARD].inc()
            return await self._passthrough.pass_on(request, caller, route)
        except ProxyError as error:
            if not isinstance(error, UpstreamUnreachable):
                self._metrics.refusals[error.code].inc()
            return error_reply(dialect, error)
        finally:
            self._intake.release(request)
