"""Adds up what each run and each key has spent."""

import time
from collections.abc import Callable

from msgspec.structs import replace

from loopwarden.dialects.bodies import Json
from loopwarden.gateway.recording.prices import Prices
from loopwarden.gateway.request import Request
from loopwarden.gateway.upstream.client import Answer
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import day_account
from loopwarden.supervision.policy import Policy
from loopwarden.supervision.runs import previous_length
from loopwarden.supervision.situation import Readings
from loopwarden.telemetry.metrics import Metrics
from loopwarden.trajectory.usage import BYTES_PER_TOKEN, NOTHING, Spend, Usage
from loopwarden.watchers.context import CONTEXT

_NOT_READ = Readings()


class Accountant:
    def __init__(self, ledger: Ledger, metrics: Metrics) -> None:
        self.prices = Prices({})
        self._ledger = ledger
        self._metrics = metrics

    async def readings(self, request: Request, policy: Policy) -> Readings:
        """Counts the calls that a request is the first to show, and reads what limits need."""
        opened, entries = request.opened, request.history.entries
        if not request.is_step:
            return _NOT_READ
        start = max(len(entries) - request.position.gained, previous_length(entries))
        if calls := sum(len(entry.attempts) for entry in entries[start:] if not entry.ours):
            self._ledger.balances.add(opened, Spend(tool_calls=calls))
        if not policy.needs_more_than_steps:
            return _NOT_READ
        account = day_account(opened.run.payer or opened.run.owner, time.time())
        day, context = NOTHING, 0
        if any(meter.startswith("day.") for meter in policy.metered):
            day = await self._ledger.balances.of(account)
        if CONTEXT in policy.watching:
            growth = request.text_size - (0 if request.link else opened.run.size)
            context = opened.run.context + growth // BYTES_PER_TOKEN
        tariff = self.prices.of(request.model)
        return Readings(
            spend=opened.spend,
            day=day,
            date=account[:10],
            is_priced=tariff is not None,
            context=context,
            window=tariff.window if tariff else None,
        )

    def cost(self, model: str, usage: Usage) -> float | None:
        tariff = self.prices.of(model)
        return tariff.cost(usage) if tariff else None

    def used(
        self,
        request: Request,
        answer: Answer,
        reported: Json,
        said: Callable[[], int],
        is_whole: bool,
    ) -> None:
        """`said` gives the length of the reply's text, if an estimate is needed."""
        key, opened, metrics = request.caller.name, request.opened, self._metrics
        usage = request.dialect.usage(reported)
        metrics.count_tokens(key, usage)
        known = usage.input + usage.output
        if not known:
            kept = opened.run.context if request.link else 0
            usage = Usage(kept + request.text_size // BYTES_PER_TOKEN)
        if not (known and is_whole):  # A broken stream may have reported its input alone.
            usage = replace(usage, output=max(usage.output, said() // BYTES_PER_TOKEN))
        if estimated := usage.input + usage.output - known:
            metrics.tokens[key, "estimated"].inc(estimated)
        tariff = self.prices.of(request.model)
        usd = tariff.cost(usage) if tariff else 0.0
        if tariff:
            metrics.cost[key, "agent"].inc(usd)
        else:
            metrics.unpriced[key].inc()
        spend = Spend(
            requests=1,
            input=usage.input,
            output=usage.output,
            cached=usage.cached,
            usd=usd,
            seconds=time.monotonic() - answer.asked,
            unpriced=int(tariff is None),
            estimated=int(estimated > 0),
        )
        self._ledger.balances.add(opened, spend)
        # Only the context guard is worth a search of the body for images.
        policy = opened.supervisor.policy if opened.supervisor else request.caller.policy
        is_rough = request.raw and CONTEXT not in policy.watching
        size = len(request.raw) if is_rough else request.text_size
        self._ledger.update(opened, context=spend.tokens, size=size)
        if opened.run.group and opened.run.before_stall is not None:
            metrics.tokens_after_stall[key, opened.run.group].inc(spend.tokens)
            metrics.cost_after_stall[key, opened.run.group].inc(usd)
