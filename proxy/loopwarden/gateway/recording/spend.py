"""Adds up what each run and each key has spent."""

import time
from collections.abc import Callable

from msgspec.structs import replace

from loopwarden.dialects.bodies import Json
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.recording.prices import Prices
from loopwarden.gateway.upstream.client import Answer
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision.runs import previous_length
from loopwarden.telemetry.metrics import Metrics
from loopwarden.trajectory.usage import BYTES_PER_TOKEN, Spend, Usage
from loopwarden.watchers.context import CONTEXT


class Accountant:
    def __init__(self, ledger: Ledger, metrics: Metrics) -> None:
        self.prices = Prices({})
        self._ledger = ledger
        self._metrics = metrics

    def arrived(self, exchange: Exchange) -> None:
        """Counts the calls that a request is the first to show, before a budget is checked."""
        entries = exchange.history.entries
        start = max(len(entries) - exchange.position.gained, previous_length(entries))
        if calls := sum(len(entry.attempts) for entry in entries[start:] if not entry.ours):
            self._ledger.balances.add(exchange.position.opened, Spend(tool_calls=calls))

    def cost(self, model: str, usage: Usage) -> float | None:
        tariff = self.prices.of(model)
        return tariff.cost(usage) if tariff else None

    def used(
        self,
        exchange: Exchange,
        answer: Answer,
        reported: Json,
        said: Callable[[], int],
        *,
        is_whole: bool,
    ) -> None:
        """`said` gives the length of the reply's text, if an estimate is needed."""
        key, opened, metrics = exchange.caller.name, exchange.position.opened, self._metrics
        usage = exchange.dialect.usage(reported)
        metrics.count_tokens(key, usage)
        known = usage.input + usage.output
        if not known:
            kept = opened.run.context if exchange.link else 0
            usage = Usage(kept + exchange.text_size // BYTES_PER_TOKEN)
        if not (known and is_whole):  # A broken stream may have reported its input alone.
            usage = replace(usage, output=max(usage.output, said() // BYTES_PER_TOKEN))
        if estimated := usage.input + usage.output - known:
            metrics.tokens[key, "estimated"].inc(estimated)
        tariff = self.prices.of(exchange.model)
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
        is_rough = exchange.raw and CONTEXT not in exchange.policy.watching
        size = len(exchange.raw) if is_rough else exchange.text_size
        self._ledger.update(opened, context=spend.tokens, size=size)
        if opened.run.group and opened.run.before_stall is not None:
            metrics.tokens_after_stall[key, opened.run.group].inc(spend.tokens)
            metrics.cost_after_stall[key, opened.run.group].inc(usd)
