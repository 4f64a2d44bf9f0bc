"""Adds up what each run and each key has spent."""

import time

from loopwarden.dialects.bodies import Json
from loopwarden.gateway.exchange import Exchange
from loopwarden.gateway.upstream import Answer
from loopwarden.ledger.ledger import Ledger
from loopwarden.telemetry.metrics import Metrics
from loopwarden.trajectory.usage import Spend


class Accountant:
    def __init__(self, ledger: Ledger, metrics: Metrics) -> None:
        self._ledger = ledger
        self._metrics = metrics

    def used(self, exchange: Exchange, answer: Answer, reported: Json) -> None:
        usage = exchange.dialect.usage(reported)
        self._metrics.count_tokens(exchange.caller.name, usage)
        spend = Spend(
            requests=1,
            input=usage.input,
            output=usage.output,
            cached=usage.cached,
            seconds=time.monotonic() - answer.asked,
        )
        self._ledger.spend(exchange.position.opened, spend)
