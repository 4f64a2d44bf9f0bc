"""Adds up what each run and each key has spent."""

import time
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from loopwarden.config.settings import UpstreamSettings
from loopwarden.dialects.bodies import Json, as_text
from loopwarden.dialects.metering import TIER, stated_cost
from loopwarden.gateway.recording.observer import Observer
from loopwarden.gateway.recording.prices import Prices
from loopwarden.gateway.request import Request
from loopwarden.gateway.upstream.client import Answer
from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import day_account
from loopwarden.supervision.ceiling import Ceiling
from loopwarden.supervision.policy import Policy
from loopwarden.supervision.runs import previous_length
from loopwarden.supervision.situation import Readings
from loopwarden.telemetry.metrics import Metrics
from loopwarden.trajectory.usage import BYTES_PER_TOKEN, NOTHING, Spend, Usage
from loopwarden.watchers.context import CONTEXT

_NOT_READ = Readings()


class Accountant:
    def __init__(self, ledger: Ledger, metrics: Metrics, observers: Sequence[Observer]) -> None:
        self.prices = Prices({})
        self._ledger = ledger
        self._metrics = metrics
        self._observers = observers

    async def readings(self, request: Request, policy: Policy) -> Readings:
        """Counts the calls that a request is the first to show, and reads what limits need."""
        opened, entries = request.opened, request.history.entries
        if not request.is_step:
            return _NOT_READ
        start = max(len(entries) - request.position.gained, previous_length(entries))
        if calls := sum(len(entry.attempts) for entry in entries[start:] if not entry.ours):
            self._ledger.balances.add(opened, Spend(tool_calls=calls))
        if not (policy.needs_more_than_steps or self._ledger.balances.max_usd):
            return _NOT_READ
        account = day_account(opened.run.payer or opened.run.owner, time.time())
        day, context = NOTHING, 0
        if any(meter.startswith("day.") for meter in policy.metered):
            day = await self._ledger.balances.of(account)
        if CONTEXT in policy.watching:
            growth = request.text_size - (0 if request.link else opened.run.size)
            context = opened.run.context + growth // BYTES_PER_TOKEN
        upstream = request.caller.upstream.settings
        tariff = self.prices.of(request.model, upstream)
        # An upstream that states costs is relied on until it has left one out.
        will_be_stated = upstream.states_cost and not (opened.spend.unpriced or day.unpriced)
        return Readings(
            spend=opened.spend,
            day=day,
            date=account[:10],
            is_priced=tariff is not None or will_be_stated,
            context=context,
            window=tariff.window if tariff else None,
            ceiling=self._ceiling(upstream.states_cost, has_tariff=tariff is not None),
        )

    def _ceiling(self, states_cost: bool, has_tariff: bool) -> Ceiling | None:
        max_usd, total = self._ledger.balances.max_usd, self._ledger.balances.total
        if max_usd is None:
            return None
        is_priced = has_tariff or (states_cost and not total.unpriced)
        return Ceiling(max_usd, total.usd + total.review_usd, is_priced)

    def cost(
        self,
        upstream: UpstreamSettings,
        model: str,
        usage: Usage,
        reported: Json,
        headers: Mapping[str, str],
    ) -> float | None:
        """What a trusted upstream says that a reply has cost, or else what the prices make it."""
        if upstream.states_cost and (usd := stated_cost(reported, headers)):
            return usd
        return self.prices.cost(model, usage, upstream, as_text(reported.get(TIER)))

    def cost_of(self, answer: Answer, model: str, usage: Usage, reported: Json) -> float | None:
        return self.cost(answer.upstream.settings, model, usage, reported, answer.response.headers)

    def used(
        self,
        request: Request,
        answer: Answer,
        reported: Json,
        said: Callable[[], int],
        is_whole: bool,
    ) -> Spend:
        """Counts a reply. `said` gives the length of its text, if an estimate is needed."""
        opened, usage = request.opened, request.dialect.usage(reported)
        self._metrics.count_tokens(request.caller.name, usage)
        known = usage.tokens
        if not known:
            usage = _estimated_input(request)
        if not (known and is_whole):  # A broken stream may have reported its input alone.
            usage = replace(usage, output=max(usage.output, said() // BYTES_PER_TOKEN))
        usd = self.cost_of(answer, request.model, usage, _as_asked(request) | reported)
        spend = self._charge(request, usage, usd, answer.asked, usage.tokens - known)
        if request.is_step:
            # Only the context guard is worth a search of the body for images.
            policy = opened.supervisor.policy if opened.supervisor else request.caller.policy
            is_rough = request.raw and CONTEXT not in policy.watching
            size = len(request.raw) if is_rough else request.text_size
            self._ledger.update(opened, context=usage.context or usage.tokens, size=size)
        return spend

    def abandoned(self, request: Request, asked: float) -> None:
        """Counts a request that was given up before its reply began. The model may have read it."""
        usage = _estimated_input(request)
        upstream = request.caller.upstream.settings
        usd = self.cost(upstream, request.model, usage, _as_asked(request), {})
        self._charge(request, usage, usd, asked, usage.tokens)

    def top_up(self, opened: OpenRun, estimate: Spend, usage: Usage, usd: float | None) -> None:
        """Adds what an estimate has fallen short by. A balance never falls, so excess stays."""
        missed = max(0, usage.tokens - estimate.tokens)
        read = min(missed, max(0, usage.input - estimate.input))
        more = Usage(read, missed - read, usage.cached)
        self._metrics.count_tokens(opened.run.key, more)
        owed = max(0.0, (usd or 0.0) - estimate.usd)
        spend = Spend(input=read, output=more.output, cached=more.cached, usd=owed)
        self._add(opened, spend, opened.run.key)

    def _charge(
        self, request: Request, usage: Usage, usd: float | None, asked: float, estimated: int
    ) -> Spend:
        if estimated:
            self._metrics.tokens[request.caller.name, "estimated"].inc(estimated)
        if usd is None:
            self._metrics.unpriced[request.caller.name].inc()
        spend = Spend(
            requests=1,
            input=usage.input,
            output=usage.output,
            cached=usage.cached,
            usd=usd or 0.0,
            seconds=time.monotonic() - asked,
            unpriced=int(usd is None),
            estimated=int(estimated > 0),
        )
        self._add(request.opened, spend, request.caller.name)
        for observer in self._observers:
            observer.charged(request, usage, spend)
        return spend

    def _add(self, opened: OpenRun, spend: Spend, key: str) -> None:
        self._ledger.balances.add(opened, spend)
        if not spend.unpriced:
            self._metrics.cost[key, "agent"].inc(spend.usd)
        for label in self._ledger.settings.metrics.counted(opened.run.facts.labels):
            self._metrics.label_tokens[label].inc(spend.tokens)
            self._metrics.label_cost[label].inc(spend.usd)
        if opened.run.group and opened.run.before_stall is not None:
            self._metrics.tokens_after_stall[key, opened.run.group].inc(spend.tokens)
            self._metrics.cost_after_stall[key, opened.run.group].inc(spend.usd)


def _estimated_input(request: Request) -> Usage:
    kept = request.opened.run.context if request.link else 0
    speed = as_text(request.body.get("speed"))
    return Usage(kept + request.text_size // BYTES_PER_TOKEN, speed=speed)


def _as_asked(request: Request) -> Json:
    """Stands in for a reply that does not name its tier."""
    return {TIER: request.body.get(TIER)}
