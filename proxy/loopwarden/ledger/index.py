"""Reads the store's index of tallies, after bringing it up to date. Any may raise `StoreError`."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from functools import partial

from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision.runs import Run
from loopwarden.supervision.tallies import Findings, Tally

BATCHES_FOR_A_LIST = 3
BATCHES_FOR_A_REPORT = 30
"""More than these wait only while a whole ledger is first indexed, which goes on behind."""


async def catch_up(ledger: Ledger, batches: int) -> bool:
    """Tallies the runs that have changed, and says whether that was all of them."""
    await ledger.flush()
    for _ in range(batches):
        if not await ledger.attempt(partial(ledger.store.index, ledger.settings), is_read=False):
            return True
    return False


async def started_between(ledger: Ledger, since: float, until: float) -> AsyncIterator[list[Tally]]:
    pages = ledger.store.tallies(since, until)
    while (page := await ledger.attempt(partial(anext, pages, None))) is not None:
        yield page
        await asyncio.sleep(0)  # Agents' requests share this loop.


async def findings_of(ledger: Ledger, runs: Sequence[Run]) -> dict[str, Findings]:
    """What has been found in these runs, by id."""
    flagged = [run.id for run in runs if run.watchers]
    tallies = await ledger.attempt(partial(ledger.store.tallies_of, flagged)) if flagged else []
    return {tally.id: tally.findings for tally in tallies if tally.findings}
