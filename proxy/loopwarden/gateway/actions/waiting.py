"""Lets requests sleep until their run's records change, so that an idle hold costs nothing."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil

from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import StoreError

ASK_STORE_S = 0.5
"""How often a shared store is asked whether another replica has written to any of the runs."""

SHORTEST_SLEEP_S = 0.05
LONG_SLEEP_S = 5.0


async def sleep_on(changed: asyncio.Event, seconds: float) -> None:
    """Long sleeps end on a whole second, so that the process wakes once for many of them."""
    loop = asyncio.get_running_loop()
    end = loop.time() + max(seconds, SHORTEST_SLEEP_S)
    timer = loop.call_at(ceil(end) if seconds > LONG_SLEEP_S else end, changed.set)
    try:
        await changed.wait()
    finally:
        timer.cancel()


class Waiting:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._runs: dict[asyncio.Event, OpenRun] = {}
        self._looking: asyncio.Task[None] | None = None

    @contextmanager
    def for_records(self, opened: OpenRun) -> Iterator[asyncio.Event]:
        """Yields an event that is set whenever the run may have a new record."""
        changed = asyncio.Event()
        self._runs[changed] = opened
        opened.listeners.append(changed.set)
        if self._ledger.store.shared and self._looking is None:
            self._looking = asyncio.create_task(self._look())
        try:
            yield changed
        finally:
            opened.listeners.remove(changed.set)
            del self._runs[changed]
            if self._looking and not self._runs:
                self._looking.cancel()
                self._looking = None

    def wake_all(self) -> None:
        for changed in self._runs:
            changed.set()

    async def _look(self) -> None:
        known: dict[OpenRun, int] = {}
        # The Redis client can swallow a cancellation.
        while self._looking is asyncio.current_task():
            await asyncio.sleep(ASK_STORE_S)
            try:
                known = await self._reread_changed(known)
            except StoreError:  # It may come back with other records, and as many.
                known = {}

    async def _reread_changed(self, known: dict[OpenRun, int]) -> dict[OpenRun, int]:
        """Asks after all the runs at once. Returns their versions."""
        ledger, runs = self._ledger, set(self._runs.values())
        ids = [opened.run.id for opened in runs]
        numbers = await ledger.attempt(lambda: ledger.store.versions(ids))
        versions = dict(zip(runs, numbers, strict=True))
        for opened, _ in versions.items() - known.items():
            await ledger.reread(opened)
        return versions
