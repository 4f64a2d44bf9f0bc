"""CPU per chunk of a paced stream."""

import asyncio
import itertools
import time

from tools.benchmarks.conversations import DIALECTS, Habits
from tools.benchmarks.load import Sample, expect, in_turn, loading
from tools.benchmarks.tables import figure, ratio, row, table

STREAMS = 32
PACE_S = 0.016
"""Between two chunks of one stream."""


async def chunks(options):
    caption = f"CPU µs per chunk, with {STREAMS} streams of a chunk every {PACE_S * 1000:g} ms:"
    table(caption, "Dialect", "Pass-through", "Loopwarden", "Ratio")
    for name in options.dialect:
        async with loading(DIALECTS[name]) as load:
            targets = await load.start_all(options.ledger[:1])
            samples = {target: [] for target in targets}
            for turn in range(options.rounds):
                runs = load.conversations(2000, STREAMS, habits=Habits(stream=True))
                for target in in_turn(targets, turn):
                    samples[target].append(await _measure(load, target, runs, options.chunks))
            bare, ours = samples.values()
            costs = (figure(1000 * one.cpu_ms for one in some) for some in (bare, ours))
            row(load.dialect.name, *costs, ratio(ours, bare))


async def _measure(load, target, runs, count):
    """Leaves out the streams' beginnings and ends, which belong to the cost of a request."""
    chunk, total = load.dialect.chunk, count * STREAMS
    async with load.streams(target, runs) as readers:
        reading = asyncio.gather(*(expect(reader, chunk * count) for reader in readers))
        (before, _), began = target.cpu_s(), time.monotonic()
        for number, stream in zip(range(total), itertools.cycle(load.model.streams)):
            await asyncio.sleep(max(0, began + number * PACE_S / STREAMS - time.monotonic()))
            await stream.write(chunk)
        await reading
        return Sample(1000 * (target.cpu_s()[0] - before) / total, 0, len(chunk), total)
