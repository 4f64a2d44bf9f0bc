"""How long a report on many runs takes, and the longest pause of a stream meanwhile."""

import asyncio
import random
import time
from itertools import pairwise

from aiohttp import ClientSession

from loopwarden.config.keys import digest
from loopwarden.config.settings import Settings
from loopwarden.ledger.store import DAY_S, Batch, Change
from loopwarden.supervision import slots
from loopwarden.supervision.facts import Facts
from loopwarden.supervision.records import Intervention
from loopwarden.supervision.runs import Run
from loopwarden.trajectory.usage import Spend
from loopwarden.watchers.base import Action
from tools.benchmarks.conversations import DIALECTS, Habits
from tools.benchmarks.load import expect, loading
from tools.benchmarks.pauses import PACE_S
from tools.benchmarks.tables import figure, row, table
from tools.benchmarks.targets import ADMIN_TOKEN, Spoilt

QUERIES = ("since=7d", "since=7d&label=team:3&by=label:repo", "since=7d&by=label:job")
WRITTEN_AT_ONCE = 200
STALLED = 0.1


async def report(options):
    headings = ("Seconds", "Worst round", "Proxy's CPU, s", "Redis's CPU, s", "Longest pause, ms")
    table(f"A report on {options.runs:,} runs:", "Ledger", "Query", *headings)
    headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
    async with loading(DIALECTS["chat"]) as load, ClientSession(headers=headers) as http:
        for target in (await load.start_all(options.ledger))[1:]:
            warm_ups = (await _ask(http, target, QUERIES[0]))["total"]["runs"]
            await _fill(target.store, options.runs)
            while not (answer := await _ask(http, target, QUERIES[0]))["is_complete"]:
                pass
            if answer["total"]["runs"] != warm_ups + options.runs:
                raise Spoilt(f"The report has {answer['total']['runs']:,} runs.")
            for query in QUERIES:
                rounds = [await _measure(load, http, target, query) for _ in range(options.rounds)]
                seconds, ours, redis, pauses = zip(*rounds, strict=True)
                figures = seconds, [max(seconds)], ours, redis, pauses
                row(target.name, f"`{query}`", *map(figure, figures))


async def _ask(http, target, query):
    async with http.get(f"{target.admin_url}/api/report?{query}", raise_for_status=True) as reply:
        return await reply.json()


async def _measure(load, http, target, query):
    async def timed():
        began, before = time.monotonic(), target.cpu_s()
        await _ask(http, target, query)
        used = (now - then for now, then in zip(target.cpu_s(), before, strict=True))
        return time.monotonic() - began, *used

    other = load.conversations(2000, 1, habits=Habits(stream=True))
    async with load.streams(target, other) as (reader,):
        arrivals, asking = [time.monotonic()], asyncio.create_task(timed())
        while not asking.done():
            await asyncio.sleep(PACE_S)
            await load.model.streams[0].write(load.dialect.chunk)
            await expect(reader, load.dialect.chunk)
            arrivals.append(time.monotonic())
    return *await asking, 1000 * max(later - earlier for earlier, later in pairwise(arrivals))


async def _fill(store, count):
    """Writes six days of runs under twenty keys, each with three labels and its own job."""
    rng, now = random.Random(0), time.time()
    for first in range(0, count, WRITTEN_AT_ONCE):
        numbers = range(first, min(count, first + WRITTEN_AT_ONCE))
        changes = [_run(number, now - 6 * DAY_S * (1 - number / count), rng) for number in numbers]
        spent = {one.run.id: _spend(one.run.steps) for one in changes}
        await store.write(Batch(changes, {}, spent, Settings(), ("benchmark", first + 1)))


def _run(number, started, rng):
    key, records = f"key-{rng.randrange(20)}", {}
    labels = {
        "team": str(rng.randrange(8)),
        "repo": f"repo-{rng.randrange(50)}",
        "job": str(number),
    }
    if rng.random() < STALLED:
        for step, action in ((3, Action.NUDGE), (5, Action.NUDGE), (8, Action.HALT)):
            found = Intervention(
                step + 1, step, started, "repeat", action, "", shadow=True, spent=_spend(step)
            )
            records[slots.intervention("shadow", action, step + 1, "")] = found
    run = Run(
        id=f"{rng.getrandbits(64):016x}",
        owner=digest(key),
        key=key,
        started=started,
        updated=started,
        steps=rng.randrange(9, 60),
        tip=number,
        watchers=("repeat",) if records else (),
        facts=Facts(labels=labels),
    )
    return Change(run, 0, (), records, {})


def _spend(requests):
    return Spend(requests=requests, input=9_000 * requests, output=300, usd=0.02 * requests)
