"""Lets requests sleep until their run's records change, so that an idle hold costs nothing."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from loopwarden.ledger.cache import OpenRun
from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import StoreError

ASK_STORE_S = 0.5
"""How often a shared store is asked whether another replica has written to any of the runs."""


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
        # The Redis client can swallow a cancellation.
        while self._looking is asyncio.current_task():
            await asyncio.sleep(ASK_STORE_S)
            with suppress(StoreError):
                for opened in set(self._runs.values()):
                    await self._ledger.reread(opened)
