"""The way of every request through the agents' port."""

import time

from aiohttp import web

from loopwarden.config.loading import Providers
from loopwarden.config.settings import Settings
from loopwarden.dialects import routes
from loopwarden.dialects.base import Dialect
from loopwarden.dialects.bodies import Unreadable
from loopwarden.dialects.errors import (
    ProxyError,
    Unchecked,
    UpstreamUnreachable,
)
from loopwarden.dialects.routes import Endpoint
from loopwarden.gateway.accounts import Accountant
from loopwarden.gateway.asking import Asker
from loopwarden.gateway.callers import Caller, Directory
from loopwarden.gateway.chaining import Chaining
from loopwarden.gateway.cut_offs import CutOffs
from loopwarden.gateway.editor import Editor
from loopwarden.gateway.forwarding import Forwarder
from loopwarden.gateway.guard import Guard
from loopwarden.gateway.halts import Halter
from loopwarden.gateway.holds import Holder
from loopwarden.gateway.hooks import Hooks
from loopwarden.gateway.intake import Intake
from loopwarden.gateway.journal import Journal
from loopwarden.gateway.judge import Judge
from loopwarden.gateway.limits import Limits
from loopwarden.gateway.lineage import Lineage
from loopwarden.gateway.outlet import error_reply
from loopwarden.gateway.passage import Passage, pass_through
from loopwarden.gateway.pauses import Pauses
from loopwarden.gateway.placing import Placer
from loopwarden.gateway.prices import Prices
from loopwarden.gateway.repairs import Repairs
from loopwarden.gateway.reviews import Reviews
from loopwarden.gateway.series import declare
from loopwarden.gateway.upstream import Upstreams
from loopwarden.ledger.chains import Chains
from loopwarden.ledger.ledger import Ledger
from loopwarden.reviewer.consulting import Reviewer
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
    ) -> None:
        self._providers = providers
        self._ledger = ledger
        self._metrics = metrics
        self._lapses = lapses
        self._intake = Intake()
        self._upstreams = Upstreams(metrics)
        self.journal, chains = Journal(ledger, metrics), Chains(ledger)
        chaining, self._lineage = Chaining(chains), Lineage(ledger, chains)
        self.accountant = Accountant(ledger, metrics)
        journal, editor = self.journal, Editor(ledger, metrics)
        self._placer = Placer(ledger, chaining)
        self._holder = Holder(ledger, journal, metrics)
        self._judge = Judge(ledger, editor, self._holder, journal, lapses)
        self._repairs = repairs = Repairs(ledger, editor, metrics)
        asker = Asker(self._placer, journal, self.accountant, repairs)
        self._judge.advisers.append(Limits(ledger, self.accountant))
        self.reviewer = Reviewer(ledger, metrics, self.accountant.cost)
        self.reviews = Reviews(ledger, self.reviewer, lapses)
        self._judge.advisers.append(self.reviews)
        pauses = Pauses(ledger, journal, self._holder, self._judge, editor, asker)
        guard = Guard(ledger, journal, self._judge, pauses, Hooks(journal, repairs, lapses))
        halter, cut_offs = Halter(ledger, asker, chaining), CutOffs(asker, repairs)
        self._forwarder = Forwarder(asker, pauses, guard, halter, chaining, cut_offs)
        self._passage = Passage(chaining)
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self.directory = Directory(settings, self._upstreams, self._providers)
        self.accountant.prices = Prices(settings.prices)
        declare(self._metrics, settings)

    def release_holds(self) -> None:
        """At shutdown. They stay open in the ledger, and their clients are told to resend."""
        self._holder.closing = True

    async def close(self) -> None:
        await self._upstreams.session.close()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        anthropic = "anthropic-version" in request.headers
        dialect: Dialect = routes.MESSAGES if anthropic else routes.CHAT
        try:
            route = routes.normalise(request.rel_url.raw_path)
            endpoint = routes.endpoint_of(route) if request.method == "POST" else None
            dialect = endpoint.dialect if endpoint else dialect
            self._upstreams.refuse_loop(request)
            anthropic = anthropic or dialect is routes.MESSAGES
            caller = self.directory.identify(request.headers, request.method, route, anthropic)
            self._intake.admit(request)
            if endpoint:
                return await self._supervise(request, caller, endpoint)
            self._metrics.requests[caller.name, OTHER, Action.FORWARD].inc()
            return await self._passage.pass_on(request, caller, route)
        except ProxyError as error:
            if not isinstance(error, UpstreamUnreachable):
                self._metrics.refusals[error.code].inc()
            return error_reply(dialect, error)
        finally:
            self._intake.release(request)

    async def _supervise(
        self, request: web.BaseRequest, caller: Caller, endpoint: Endpoint
    ) -> web.StreamResponse:
        raw, dialect = await self._intake.read(request), endpoint.dialect
        began = time.monotonic()
        try:
            exchange = await self._placer.place(request, caller, endpoint, raw)
            await self._lineage.trace(exchange)
            await self._judge.judge(exchange)
            if exchange.policy.mends:
                await self._repairs.mend(exchange)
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
            if not exchange.is_step:
                return await pass_through(request, caller, exchange.prepared)
            response = await self._forwarder.answer(exchange)
            await self._ledger.share(exchange.position.opened)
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
