"""Sums over several runs: a key's day, a tree of sub-agents, and a control group's sides."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

from loopwarden.ledger.ledger import Ledger
from loopwarden.ledger.store import DAY_S, day_account
from loopwarden.supervision.records import Child
from loopwarden.supervision.runs import Group, Run
from loopwarden.supervision.steering import each
from loopwarden.trajectory.usage import NOTHING, Spend

LARGEST_TREE = 500
MOST_RUNS_READ = 20_000
_BATCH = 500


@dataclass(slots=True)
class Tree:
    run: Run
    spend: Spend
    children: list["Tree"] = field(default_factory=list)

    def walk(self) -> Iterator["Tree"]:
        """Each run, and then those below it."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += sorted(node.children, key=lambda child: -child.run.started)

    @property
    def total(self) -> Spend:
        """Its own spend, and that of every run below it."""
        return sum((node.spend for node in self.walk()), NOTHING)


@dataclass(slots=True)
class Side:
    runs: int = 0
    stalled: int = 0
    ended: int = 0
    """Of the runs that stalled, those that got going again or answered."""
    after_stall: Spend = NOTHING


async def tree_of(ledger: Ledger, run_id: str) -> Tree | None:
    """A run with its sub-agents, breadth first up to `LARGEST_TREE`. Raises `StoreError`."""
    roots: list[Tree] = []
    pending = [(roots, run_id)]
    for count, (siblings, name) in enumerate(pending):
        opened = await ledger.open_run(name) if count < LARGEST_TREE else None
        if opened:
            node = Tree(opened.run, opened.spend)
            siblings.append(node)
            pending += [(node.children, child.run) for child in each(opened.records, Child)]
    return next(iter(roots), None)


async def tasks_of(ledger: Ledger, runs: Iterable[Run]) -> Mapping[str, str]:
    """Reads the tasks of runs by id, if transcripts are kept. Raises `StoreError`."""
    ids = [run.id for run in runs] if ledger.transcripts.limit else []
    return await ledger.attempt(partial(ledger.store.tasks, ids))


async def spent_today(ledger: Ledger) -> dict[str, Spend]:
    """Sums the UTC day's spend by key's name, which unlisted keys share. Raises `StoreError`."""
    now = time.time()
    names: dict[str, str] = {}
    async for runs in _latest(ledger, since=now - now % DAY_S):
        names |= {day_account(run.payer or run.owner, now): run.key for run in runs}
    names |= {day_account(key.sha256, now): key.name for key in ledger.settings.keys}
    totals = {key.name: NOTHING for key in ledger.settings.keys}
    for account, spend in (await ledger.attempt(partial(ledger.store.spend, [*names]))).items():
        totals[names[account]] = totals.get(names[account], NOTHING) + spend
    return totals


async def compare_groups(
    ledger: Ledger, counts: Callable[[Run], bool]
) -> dict[str, dict[Group, Side]]:
    """Sums each key's latest runs by their side of the control group. Raises `StoreError`."""
    sides: dict[str, dict[Group, Side]] = {}
    async for runs in _latest(ledger):
        stalled = [run.id for run in runs if run.group and run.before_stall is not None]
        spend = await ledger.attempt(partial(ledger.store.spend, stalled))
        for run in runs:
            if not (run.group and counts(run)):
                continue
            side = sides.setdefault(run.key, {group: Side() for group in Group})[run.group]
            side.runs += 1
            if run.before_stall is not None:
                side.stalled += 1
                side.ended += run.stall_ended
                side.after_stall += spend.get(run.id, run.before_stall) - run.before_stall
    return sides


async def _latest(ledger: Ledger, since: float = 0) -> AsyncIterator[list[Run]]:
    await ledger.flush()
    before = math.inf
    for _ in range(MOST_RUNS_READ // _BATCH):
        runs = await ledger.attempt(partial(ledger.store.latest, before, _BATCH))
        yield runs
        if len(runs) < _BATCH or runs[-1].updated < since:
            return
        before = runs[-1].updated
        await asyncio.sleep(0)  # Agents' requests share this loop.
