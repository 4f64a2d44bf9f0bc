"""CPU per request, beside a bare pass-through in the same run."""

import argparse
import itertools
import sys
from contextlib import AsyncExitStack
from statistics import median

import uvloop
from aiohttp import ClientSession, TCPConnector

from tests.benchmarks.conversations import DIALECTS, Conversation
from tests.benchmarks.load import Spoilt, check_nothing_failed_open, measure, model
from tests.benchmarks.targets import TARGETS

LONG_KB = 500
"""From here a round adds little to a conversation, so the next round carries on with it."""


def at_least(least):
    def number(text):
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return number


def read_options():
    parser = argparse.ArgumentParser("make bench ARGS=", description=__doc__)
    add = parser.add_argument
    add("--kb", type=at_least(1), nargs="+", default=[2, 100, 1000], help="request sizes")
    add("--concurrency", type=at_least(1), nargs="+", default=[1, 32], help="agents at once")
    add("--rounds", type=at_least(1), default=3, help="turns that each proxy takes")
    add("--requests", type=at_least(1), default=200, help="the fewest requests in a round")
    add("--dialect", choices=DIALECTS, default="chat")
    return parser.parse_args()


async def compare(options):
    dialect, seeds = DIALECTS[options.dialect], itertools.count()

    def fresh(size, concurrency, requests):
        made = []
        while len(made) < concurrency or sum(map(len, made)) < requests:
            made.append(Conversation(dialect, size, next(seeds)))
        return made

    async with AsyncExitStack() as stack:
        upstream = await stack.enter_async_context(model(dialect))
        targets = [stack.enter_context(start(upstream)) for start in TARGETS]
        session = await stack.enter_async_context(ClientSession(connector=TCPConnector(limit=0)))
        for target in targets:
            await measure(session, target, dialect, fresh(2000, 8, 100), 8)
        print(f"CPU ms per request: the median of {options.rounds} rounds, and the ratio's range.")
        others = (heading for target in targets[1:] for heading in (target.name, "ratio"))
        show("mean KB", "concurrency", targets[0].name, *others)
        for kb, concurrency in itertools.product(options.kb, options.concurrency):
            samples = {target: [] for target in targets}
            load = []
            for turn in range(options.rounds):
                if load and kb >= LONG_KB:
                    for conversation in load:
                        conversation.carry_on()
                else:
                    load = fresh(kb * 1000, concurrency, options.requests)
                for target in reversed(targets) if turn % 2 else targets:
                    sample = await measure(session, target, dialect, load, concurrency)
                    samples[target].append(sample)
            report(concurrency, *samples.values())
        for target in targets:
            if target.metrics_url:
                await check_nothing_failed_open(session, target)


def report(concurrency, yardstick, *others):
    def cost(samples):
        return f"{median(sample.cpu_ms for sample in samples):.3f}"

    cells = [f"{median(one.mean_bytes for one in yardstick) / 1000:.1f}", concurrency]
    cells.append(cost(yardstick))
    for samples in others:
        ratios = [one.cpu_ms / bare.cpu_ms for one, bare in zip(samples, yardstick, strict=True)]
        cells += [cost(samples), f"{median(ratios):.1f}x ({min(ratios):.1f}-{max(ratios):.1f})"]
    show(*cells)


def show(*cells):
    print("".join(f"{cell:>16}" for cell in cells), flush=True)


try:
    uvloop.run(compare(read_options()))
except Spoilt as error:
    sys.exit(str(error))
