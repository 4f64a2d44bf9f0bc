"""Soaks a real `serve` in mixed traffic and faults, on loopback, at a fixed rate. Needs Linux."""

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
from loopwarden.config.memory import LEAST_MB
from loopwarden.ledger.sqlite.store import SqliteStore
from tests.cli.commands import serving
from tools.benchmarks.footprint import peak_mb
from tools.benchmarks.tables import row, table
from tools.soak.runs import KEYS, REMEDIES, STRONG_MODEL
from tools.soak.traffic import Traffic

AGENTS = 32
READ_TIMEOUT_S = 5
REST_S = 12  # The proxy has closed its idle upstream connections by then.
FAILURES = (
    *("failed requests", "hidden faults", "false alarms", "lost nudges", "missed cures"),
    *("missed halts", "confused runs", "lost runs", "lapses"),
)
NEEDED = ("nudges put back", "runs in fleets", *(f"cured by {remedy}" for remedy in REMEDIES))
"""A soak without one of these has been too short."""


def configuration(upstream, memory_mb):
    ladder = {"remedies": REMEDIES, "hand_off": {"model": STRONG_MODEL}}
    policies = {"guarded": {"tools": {"deny": ["delete_*"]}}, "remedied": {"escalation": ladder}}
    return {
        "memory_mb": memory_mb,
        "upstreams": {"default": {"base_url": upstream, "read_timeout_s": READ_TIMEOUT_S}},
        "policies": policies,
        "keys": [{"name": one, "sha256": digest(KEYS[one]), "policy": one} for one in policies],
    }


async def soak(options, home):
    connector = aiohttp.TCPConnector(limit=0)
    timeout = aiohttp.ClientTimeout(total=60)
    async with aiohttp.ClientSession(connector=connector, timeout=timeout) as http:
        traffic = Traffic(http, options.rate)
        async with RawTestServer(traffic.answer, host="127.0.0.1", access_log=None) as model:
            upstream = str(model.make_url("/v1"))
            (home / "soak.yaml").write_text(json.dumps(configuration(upstream, options.memory_mb)))
            arguments = ("--config", "soak.yaml", "--store", home / "ledger.db")
            source = os.environ.get("PYTHONPATH", "")
            with serving(*arguments, home=home, upstream=upstream, PYTHONPATH=source) as server:
                traffic.url = URL(server.base_url)
                figures = await measure(traffic, psutil.Process(server.process.pid), options)
                async with http.get(f"{server.admin_url}/metrics") as scraped:
                    metrics = await scraped.text()
    traffic.tally.counts["lapses"] = total(metrics, "failed_open")
    traffic.tally.counts["cache evictions"] = total(metrics, "cache_evictions")
    await check_ledger(traffic, SqliteStore(home / "ledger.db"))
    return traffic.tally, figures


async def measure(traffic, process, options):
    async def agent(rng):
        while time.monotonic() < end:
            await traffic.launch(rng)

    await traffic.launch(random.Random(AGENTS))  # Some files are opened at their first use.
    files_before = await files_at_rest(process)
    end, memory = time.monotonic() + options.minutes * 60, []
    agents = asyncio.gather(*(agent(random.Random(seed)) for seed in range(AGENTS)))
    while time.monotonic() < end and not agents.done():
        memory.append(process.memory_info().rss / 1e6)
        await asyncio.sleep(0.5)
    await agents
    size = len(memory) // 5
    fifths = [median(memory[at * size : (at + 1) * size]) for at in range(5)]
    return fifths, peak_mb(process.pid), await files_at_rest(process) - files_before


async def check_ledger(traffic, store):
    """Every step of every run has been stored."""
    for run_id, steps in traffic.steps.items():
        stored = {entry.step for entry in (await store.entries(run_id)).values()}
        traffic.tally.require(stored == set(range(steps + 1)), "lost runs", f"{run_id}: {stored}")
    await store.close()


async def files_at_rest(process):
    """Apart from the clients' idle connections, which are theirs to close."""
    await asyncio.sleep(REST_S)
    ours = {one.laddr for one in psutil.Process().net_connections() if one.raddr}
    return process.num_fds() - sum(one.raddr in ours for one in process.net_connections())


def total(metrics, name):
    samples = (one for family in text_string_to_metric_families(metrics) for one in family.samples)
    counts = [one.value for one in samples if one.name == f"loopwarden_{name}_total"]
    assert counts, f"the metric {name} is missing"
    return int(sum(counts))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rate", type=float, default=40, help="requests a second")
    least = "the setting; the least by default, so that the cache fills"
    parser.add_argument("--memory-mb", type=int, default=LEAST_MB, help=least)
    options = parser.parse_args()
    with TemporaryDirectory() as home:
        tally, (fifths, peak, more_files) = asyncio.run(soak(options, Path(home)))
        log = (Path(home) / "log").read_text()
    bound = (options.memory_mb << 20) / 1e6
    tally.require(peak <= bound, "leaks", f"memory has reached {peak:.0f} MB")
    tally.require(more_files <= 0, "leaks", f"{more_files} more files are open")
    errors = [line for line in log.splitlines() if line.split()[1:2] != ["info"]]
    tally.require(not errors, "warnings and errors", errors[:5])
    for name in NEEDED:
        tally.require(tally.counts[name], "too short", f"no {name}")
    table(f"A soak of {options.minutes:g} minutes, from a cold start:", "What", "How many")
    for name in [*sorted(tally.counts.keys() - FAILURES), *FAILURES]:
        row(name.capitalize(), f"{tally.counts[name]:,}")
    row("Resident MB, by fifths of the time", ", ".join(f"{one:.0f}" for one in fifths))
    row("Peak MB, and its bound", f"{peak:.0f} of {bound:.0f}")
    for problem in tally.problems[:20]:
        print(problem, file=sys.stderr)
    sys.exit(bool(tally.problems or tally.counts["lapses"]))


main()
