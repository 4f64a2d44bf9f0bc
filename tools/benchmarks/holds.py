"""CPU while many streamed requests wait for a person who does nothing."""

import asyncio

from loopwarden.config.keys import digest
from tools.benchmarks.conversations import DIALECTS, Habits
from tools.benchmarks.footprint import allow_open_files
from tools.benchmarks.load import loading
from tools.benchmarks.tables import row, table
from tools.benchmarks.targets import KEY, Spoilt, loopwarden

SETTINGS = {
    "policies": {"default": {"breakpoints": {"after": ["*"]}}},
    "keys": [{"name": "bench", "sha256": digest(KEY)}],
}
OPENING_S = 2
"""For the ledger to be written, after the last hold has opened."""


async def holds(options):
    allow_open_files(2 * options.holds + 256)
    caption = f"Percent of a core, with {options.holds:,} idle holds:"
    table(caption, "Ledger", "Loopwarden", "Redis server")
    for ledger in options.ledger:
        async with (
            loading(DIALECTS[options.dialect[0]]) as load,
            loopwarden(load.model.url, ledger, SETTINGS) as target,
        ):
            runs = load.conversations(2000, options.holds, habits=Habits(stream=True))
            held = [await load.request(target, list(one.exchanges())[1].body) for one in runs]
            await asyncio.sleep(OPENING_S)
            before = target.cpu_s()
            await asyncio.sleep(options.seconds)
            spent = [now - then for now, then in zip(target.cpu_s(), before, strict=True)]
            if await target.metric("open_holds") != options.holds:
                raise Spoilt("Not every request was held to the end.")
            for answer in held:
                answer.close()
            ours, redis = (f"{100 * seconds / options.seconds:.2f}" for seconds in spent)
            row(target.name, ours, redis if target.redis_pid else "")
