"""Adds up what each run and each key has spent."""

import time
from collections.abc import Callable

from loopwarden.dialects.bodies import Json
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.prices import Prices
from loopwarden.gateway.upstream import Answer
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision.runs import previous_length
from loopwarden.telemetry.metrics import Metrics
from loopwarden.trajectory.usage import Spend, Usage

BYTES_PER_TOKEN = 4
"""For the estimate, where an upstream reports no usage."""


class Accountant:
    def __init__(self, ledger: Ledger, metrics: Metrics) -> None:
        self.prices = Prices({})
        self._ledger = ledger
        self._metrics = metrics

    def used(
        self, exchange: Exchange, answer: Answer, reported: Json, said: Callable[[], int]
    ) -> None:
        """`said` gives the length of the reply's text, if an estimate is needed."""
        key, opened, metrics = exchange.caller.name, exchange.position.opened, self._metrics
        usage = exchange.dialect.usage(reported)
        metrics.count_tokens(key, usage)
        if estimated := not (usage.input or usage.output):
            kept = opened.run.context if exchange.link else 0
            usage = Usage(kept + len(exchange.raw) // BYTES_PER_TOKEN, said() // BYTES_PER_TOKEN)
            metrics.tokens[key, "estimated"].inc(usage.input + usage.output)
        tariff = self.prices.of(exchange.model)
        usd = tariff.cost(usage) if tariff else 0.0
        if tariff:
            metrics.cost[key, "agent"].inc(usd)
        else:
            metrics.unpriced[key].inc()
        spend = Spend(
            requests=1,
            tool_calls=_new_calls(exchange),
            input=usage.input,
            output=usage.output,
            cached=usage.cached,
            usd=usd,
            seconds=time.monotonic() - answer.asked,
            unpriced=int(tariff is None),
            estimated=int(estimated),
        )
        self._ledger.spend(opened, spend)
        self._ledger.update(opened, context=spend.tokens, size=len(exchange.raw))
        if opened.run.group and opened.run.before_stall is not None:
            metrics.tokens_after_stall[key, opened.run.group].inc(spend.tokens)
            metrics.cost_after_stall[key, opened.run.group].inc(usd)


def _new_calls(exchange: Exchange) -> int:
    """The calls that this request is the first to show."""
    gained, exchange.position.gained = exchange.position.gained, 0
    entries = exchange.history.entries
    start = max(len(entries) - gained, previous_length(entries))
    return sum(len(entry.attempts) for entry in entries[start:])
