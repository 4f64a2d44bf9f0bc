"""Fills a proxy's store with more runs than a test could play."""

import time

from loopwarden.ledger.store import Batch, Change
from loopwarden.supervision.runs import Run, State
from loopwarden.trajectory.transcript import TASK, Passage


async def crowd(proxy, count, at_once=1):
    """Every seventh run is halted. `at_once` of them share each time. Returns their ids."""
    now, changes = time.time(), []
    for number in range(count):
        when = now - 1 - number // at_once
        state = State.ANSWERED if number % 7 else State.HALTED
        run = Run(f"{number:016x}", "0" * 64, "unknown", when, when, tip=number, state=state)
        changes.append(Change(run, 0, (), {}, {TASK: Passage(f"Task {number}")}))
    ledger = proxy.service.ledger
    await ledger.store.write(Batch(changes, {}, {}, ledger.settings))
    return [change.run.id for change in changes]
