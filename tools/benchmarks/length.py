"""CPU per request against the length of the run, with a cold cache and a warm one."""

from statistics import median

from tools.benchmarks.conversations import DIALECTS
from tools.benchmarks.load import loading
from tools.benchmarks.tables import figure, row, size, table
from tools.benchmarks.targets import loopwarden

RUNS = {100: 20, 10: 3, 1: 1}
"""How many runs a round has of each length, as a divisor of the longest."""


async def length(options):
    caption = "CPU ms per request as a run grows, and how many times the row above that is:"
    table(caption, "Request", "Cold", "Times", "Warm", "Times")
    async with loading(DIALECTS[options.dialect[0]]) as load:
        target, above = await load.start(loopwarden, options.ledger[0]), {}
        for divisor, count in RUNS.items():
            cold, warm = [], []
            for _ in range(options.rounds):
                runs = load.conversations(options.mb * 1_000_000 // divisor, count)
                firsts = [one.past for one in runs]
                cold.append(await load.cost(target, [firsts], 1))
                warm.append(await load.cost(target, [one.exchanges() for one in runs], 1))
            cells = [size(median(one.size for one in warm))]
            for cache, samples in (("cold", cold), ("warm", warm)):
                cost = median(one.cpu_ms for one in samples)
                cells += [figure([cost]), f"{cost / above[cache]:.1f}" if cache in above else ""]
                above[cache] = cost
            row(*cells)
