"""Soaks a real `serve` in mixed traffic and faults, on loopback, at a fixed rate."""

import argparse
import asyncio
import json
import os
import random
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import aiohttp
import psutil
from aiohttp.test_utils import RawTestServer
from prometheus_client.parser import text_string_to_metric_families
from yarl import URL

from loopwarden.config.keys import digest
from tests.cli.commands import serving
from tools.soak.traffic import GUARDED_KEY, Traffic

AGENTS = 32
READ_TIMEOUT_S = 5
REST_S = 12  # The proxy has closed its idle upstream connections by then.
MOST_GROWTH = 0.05
"""Of resident memory, from the second fifth of the soak to the last."""
FAILURES = ("failed requests", "lost nudges", "missed halts", "hidden faults", "lapses")


def configuration(upstream):
    return {
        "upstreams": {"default": {"base_url": upstream, "read_timeout_s": READ_TIMEOUT_S}},
        "policies": {"guarded": {"tools": {"deny": ["delete_*"]}}},
        "keys": [{"name": "guarded", "sha256": digest(GUARDED_KEY), "policy": "guarded"}],
    }


async def soak(options, home):
    connector = aiohttp.TCPConnector(limit=0)
    timeout = aiohttp.ClientTimeout(total=60)
    async with aiohttp.ClientSession(connector=connector, timeout=timeout) as http:
        traffic = Traffic(http, options.rate)
        async with RawTestServer(traffic.answer, host="127.0.0.1", access_log=None) as model:
            upstream = str(model.make_url("/v1"))
            (home / "soak.yaml").write_text(json.dumps(configuration(upstream)))
            arguments = ("--config", "soak.yaml", "--store", home / "ledger.db")
            source = os.environ.get("PYTHONPATH", "")
            with serving(*arguments, home=home, upstream=upstream, PYTHONPATH=source) as server:
                traffic.url = URL(server.base_url)
                process = psutil.Process(server.process.pid)
                figures = await measure(traffic, process, options)
                async with http.get(f"{server.admin_url}/metrics") as scraped:
                    traffic.tally.counts["lapses"] = lapses(await scraped.text())
    return traffic.tally, figures


async def measure(traffic, process, options):
    async def warm(rng):
        for _ in range(options.warm_up):
            await traffic.fill_links(rng)
        for _ in range(options.warm_up // 4):
            await traffic.fill(rng)

    async def agent(rng):
        while time.monotonic() < end:
            await traffic.play(rng)

    await asyncio.gather(*(warm(random.Random(-seed)) for seed in range(1, 5)))
    if problems := traffic.tally.problems:
        raise SystemExit(f"The warm-up has failed: {problems[0]}")
    files_before = await files_at_rest(process)
    end, memory = time.monotonic() + options.minutes * 60, []
    agents = asyncio.gather(*(agent(random.Random(AGENTS + seed)) for seed in range(AGENTS)))
    while time.monotonic() < end and not agents.done():
        memory.append(process.memory_info().rss / 1e6)
        await asyncio.sleep(0.5)
    await agents
    size = len(memory) // 5
    fifths = [median(memory[at * size : (at + 1) * size]) for at in range(5)]
    return fifths, files_before, await files_at_rest(process)


async def files_at_rest(process):
    """Apart from the clients' idle connections, which are theirs to close."""
    await asyncio.sleep(REST_S)
    ours = {one.laddr for one in psutil.Process().net_connections() if one.raddr}
    return process.num_fds() - sum(one.raddr in ours for one in process.net_connections())


def lapses(metrics):
    samples = (one for family in text_string_to_metric_families(metrics) for one in family.samples)
    counts = [one.value for one in samples if one.name == "loopwarden_failed_open_total"]
    assert counts, "the metric of lapses is missing"
    return int(sum(counts))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rate", type=float, default=40, help="requests a second")
    filling = "runs that fill the caches, after four times as many response chains"
    parser.add_argument("--warm-up", type=int, default=4_000, help=filling)
    with TemporaryDirectory() as home:
        tally, (fifths, before, after) = asyncio.run(soak(parser.parse_args(), Path(home)))
        log = (Path(home) / "log").read_text()
    growth = fifths[-1] / fifths[1] - 1
    tally.require(growth <= MOST_GROWTH, "leaks", f"memory grew by {growth:.1%}")
    tally.require(after <= before, "leaks", f"{after - before} more files are open")
    errors = [line for line in log.splitlines() if line.split()[1:2] != ["info"]]
    tally.require(not errors, "warnings and errors", errors[:5])
    tally.require(tally.counts["nudges put back"], "too short", "no nudge was put back")
    for name, number in {**tally.counts, **{kind: tally.counts[kind] for kind in FAILURES}}.items():
        print(f"{name:<18}{number:>8,}")
    print("memory, by fifths:", ", ".join(f"{one:.1f}" for one in fifths), f"MB ({growth:+.1%})")
    print(f"open files at rest: {before} before, {after} after")
    for problem in tally.problems[:20]:
        print(problem, file=sys.stderr)
    sys.exit(bool(tally.problems or tally.counts["lapses"]))


main()
