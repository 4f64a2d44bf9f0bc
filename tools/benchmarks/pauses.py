"""The longest pause of another stream while a very large request is read."""

import asyncio
import random
import time
from itertools import pairwise

from tools.benchmarks.conversations import DIALECTS, Habits, new_step
from tools.benchmarks.load import expect, in_turn, loading
from tools.benchmarks.tables import figure, row, table
from tools.benchmarks.targets import Spoilt

PACE_S = 0.002
REPEATS = 4
"""Of one call with one result, which the default policy nudges."""


async def pauses(options):
    caption = f"Longest pause of another stream in ms, while {options.mb} MB requests are read:"
    table(caption, "Request", "Pass-through", "Loopwarden", "Loopwarden's worst round")
    async with loading(DIALECTS[options.dialect[0]]) as load:
        targets, found = await load.start_all(options.ledger[:1]), {}
        for turn in range(options.rounds):
            for case, exchanges, action in _cases(
                load, options.mb * 1_000_000, random.Random(turn)
            ):
                for target in in_turn(targets, turn):
                    pause = await _longest_pause_ms(load, target, exchanges, action)
                    found.setdefault(case, {}).setdefault(target.name, []).append(pause)
        for case, by_name in found.items():
            bare, ours = (by_name[target.name] for target in targets)
            row(case, figure(bare), figure(ours), figure([max(ours)]))


def _cases(load, size, rng):
    """Each case's name, its requests, and an action that one of them must meet."""
    dialect = load.dialect
    (long,), (short,) = load.conversations(size, 1), load.conversations(2000, 1)
    repeated = ("grep", {"pattern": "refund_total"}, "src/cart.py:7: refund_total = 0")
    steps = [dialect.step([(f"call_{number}", *repeated)]) for number in range(REPEATS)]
    stuck = long.then([*steps, new_step(dialect, 2000, rng)])
    yield "Many steps, none seen before", [long.past], "forward"
    yield "That run, nudged and going on", list(stuck.exchanges()), "nudge"
    huge = short.then([new_step(dialect, size, rng)])
    yield "One huge result", list(huge.exchanges()), "forward"


async def _longest_pause_ms(load, target, exchanges, action):
    """From before the first request until the ledger has been written."""
    chunk, arrivals = load.dialect.chunk, []

    async def work():
        actions = [await load.send(target, one, ("forward", action)) for one in exchanges]
        if target.store and action not in actions:
            raise Spoilt(f"No request met the action `{action}`.")
        while await target.unwritten():
            await asyncio.sleep(0.05)

    other = load.conversations(2000, 1, habits=Habits(stream=True))
    async with load.streams(target, other) as (reader,):
        arrivals.append(time.monotonic())
        working = asyncio.create_task(work())
        while not working.done():
            await asyncio.sleep(PACE_S)
            await load.model.streams[0].write(chunk)
            await expect(reader, chunk)
            arrivals.append(time.monotonic())
        await working
    return 1000 * max(later - earlier for earlier, later in pairwise(arrivals))
