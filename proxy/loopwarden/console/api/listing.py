"""Pages through runs, the latest first. Filters apply here, so a store needs no index for them."""

import asyncio
import math
from collections.abc import Container
from functools import partial

from pydantic import Field

from loopwarden.console.scope import Scope
from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision.runs import Run, State
from loopwarden.watchers.base import Section

BATCH = 500
MOST_SCANNED = 20_000
"""How many runs one page searches. Past this it ends short, with a cursor to go on from."""


class RunQuery(Section, frozen=True):
    key: str | None = None
    state: State | None = None
    watcher: str | None = None
    limit: int = Field(default=50, ge=1, le=BATCH)
    cursor: float = Field(default=math.inf, gt=0)

    def matches(self, run: Run, owners: Container[str]) -> bool:
        """`owners` has the digest of the key that is now named `key`, which may be renamed."""
        return (
            (self.key in (None, run.key) or run.owner in owners)
            and self.state in (None, run.state)
            and self.watcher in (None, *run.watchers)
        )


async def page(
    ledger: Ledger, query: RunQuery, owners: Container[str], scope: Scope
) -> tuple[list[Run], float | None]:
    """Return a page and the next cursor. A cursor is a time, so runs of one time share a page."""
    found: list[Run] = []
    before, scanned = query.cursor, 0
    is_filtered = query.key or query.state or query.watcher or scope.keys
    size = BATCH if is_filtered else query.limit + 1
    while scanned < MOST_SCANNED:
        batch = await ledger.attempt(partial(ledger.store.latest, before, size))
        is_last = len(batch) < size
        whole = batch if is_last else [run for run in batch if run.updated > batch[-1].updated]
        for run in whole:
            if scope.has_run(run) and query.matches(run, owners):
                if len(found) >= query.limit and run.updated < found[-1].updated:
                    return found, found[-1].updated
                found.append(run)
        if is_last:
            return found, None
        before, size = (whole[-1].updated, size) if whole else (before, 2 * size)
        scanned += len(whole)
        await asyncio.sleep(0)  # Agents' requests share this loop.
    return found, before
