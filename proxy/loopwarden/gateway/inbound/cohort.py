"""Lets requests that arrive together pass each stage together.

A request's cost is spread over more code than the processor's caches hold. A stage that has just
run for one request is therefore much cheaper for the next. Nobody waits for a request to arrive.
"""

import asyncio


class Cohort:
    def __init__(self) -> None:
        self._waiting = 0

    async def join(self) -> None:
        """Lets each request that is ready catch up."""
        self._waiting += 1
        try:
            await asyncio.sleep(0)
        finally:
            self._waiting -= 1

    async def keep_step(self) -> None:
        """Ends a stage. A request that is alone goes straight on."""
        if self._waiting:
            await self.join()
