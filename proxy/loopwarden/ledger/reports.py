"""Sums over several runs: a tree of sub-agents, and the two sides of a control group."""

import asyncio
import time
from dataclasses import dataclass, field
from functools import partial

from loopwarden.ledger.ledger import Ledger
from loopwarden.supervision.records import Child
from loopwarden.supervision.runs import Group, Run
from loopwarden.supervision.steering import each
from loopwarden.trajectory.usage import NOTHING, Spend

LARGEST_TREE = 500
MOST_RUNS_COMPARED = 20_000
_BATCH = 500


@dataclass(slots=True)
class Tree:
    run: Run
    spend: Spend
    children: list["Tree"] = field(default_factory=list)

    @property
    def total(self) -> Spend:
        """Its own spend, and that of every run below it."""
        total, pending = NOTHING, [self]
        while pending:
            node = pending.pop()
            total += node.spend
            pending += node.children
        return total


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
            siblings.append(node := Tree(opened.run, opened.spend))
            pending += [(node.children, child.run) for child in each(opened.records, Child)]
    return next(iter(roots), None)


async def compare_groups(ledger: Ledger) -> dict[str, dict[Group, Side]]:
    """By key, over the latest runs of policies that have a control group. Raises `StoreError`."""
    await ledger.flush()
    sides: dict[str, dict[Group, Side]] = {}
    before = time.time() + 1
    for _ in range(MOST_RUNS_COMPARED // _BATCH):
        runs = await ledger.attempt(partial(ledger.store.latest, before, _BATCH))
        stalled = [run.id for run in runs if run.group and run.before_stall is not None]
        spend = await ledger.attempt(partial(ledger.store.spend, stalled))
        for run in runs:
            if run.group:
                side = sides.setdefault(run.key, {group: Side() for group in Group})[run.group]
                side.runs += 1
                if run.before_stall is not None:
                    side.stalled += 1
                    side.ended += run.stall_ended
                    side.after_stall += spend.get(run.id, run.before_stall) - run.before_stall
        if len(runs) < _BATCH:
            break
        before = runs[-1].updated
        await asyncio.sleep(0)
    return sides
