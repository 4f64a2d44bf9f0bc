"""Counts the runs that are stuck now, so that the counts of all replicas add up."""

import asyncio
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from cachetools import TTLCache

from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import StoreError
from loopwarden.supervision.policy import Mode
from loopwarden.supervision.runs import Run
from loopwarden.supervision.verdict import Stall
from loopwarden.telemetry.metrics import Metrics

STUCK_FOR_S = 300.0
"""A stuck run that has sent nothing for this long has ended, as far as anyone can tell."""

MOST_COUNTED = 1_000
PATIENCE_S = 1.0


class _Stuck(NamedTuple):
    at: int
    updated: float
    """The time of the request, which tells a resend from the request that it repeats."""
    labels: tuple[str, str, str]
    """The key, the watcher and the mode."""


class StuckRuns:
    """Each run is counted by the replica that had its latest request."""

    def __init__(self, ledger: Ledger, metrics: Metrics) -> None:
        self._ledger = ledger
        self._metrics = metrics
        self._stuck: TTLCache[str, _Stuck] = TTLCache(MOST_COUNTED, STUCK_FOR_S)

    def note(self, run: Run, at: int, stall: Stall | None) -> None:
        if stall:
            labels = (run.key, stall.watcher, Mode.of(stall.shadow))
            self._stuck[run.id] = _Stuck(at, run.updated, labels)
        elif run.id in self._stuck:
            del self._stuck[run.id]

    async def count(self) -> None:
        """Brings the gauge up to date. It is called for each scrape."""
        if self._ledger.store.shared:
            with suppress(StoreError, TimeoutError):
                async with asyncio.timeout(PATIENCE_S):
                    await self._drop_those_that_moved_on()
        counts = Counter(stuck.labels for stuck in self._stuck.values())
        for series in self._metrics.stuck_runs.values():
            series.set(0)
        for labels, count in counts.items():
            self._metrics.stuck_runs[labels].set(count)

    async def _drop_those_that_moved_on(self) -> None:
        for run_id, noted in list(self._stuck.items()):
            filed = await self._ledger.attempt(partial(self._ledger.store.get, run_id))
            moved = filed and (filed.run.length, filed.run.updated) > (noted.at, noted.updated)
            if moved and self._stuck.get(run_id) is noted:
                del self._stuck[run_id]
