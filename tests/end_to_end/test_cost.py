"""Counts the work that is done for many agents, and for those that wait."""

import asyncio
import random

import pytest

from loopwarden.gateway.actions import hold as holds
from loopwarden.ledger import cache
from loopwarden.trajectory import packing
from loopwarden.trajectory.packing import BLOCK
from tests.support import chat
from tests.support.proxy import eventually, listed

AGENTS = 12


def work(agent, steps):
    items = [chat.user(f"Mend part {agent}. " * 40)]
    for step in range(steps):
        items += chat.step(f"call_{agent}_{step}", "read", f"Part {agent}.{step}\n" * 9, n=step)
    return items


async def take_turns(proxy, *steps):
    """Returns the runs that the agents were given."""
    runs = set()
    for step in steps:
        for agent in range(AGENTS):
            reply = await proxy.send(work(agent, step))
            assert reply.action == "forward"
            runs.add((agent, reply.run))
            await proxy.service.ledger.flush()
    return runs


@pytest.fixture
async def crowded(proxy, monkeypatch):
    """Returns the agents' runs, and the cache."""
    monkeypatch.setattr(cache, "randrange", random.Random(0).randrange)
    return await take_turns(proxy, 30), proxy.service.ledger.cache


async def test_a_full_cache_packs_runs_and_misses_none(proxy, crowded):
    runs, runs_cache = crowded
    runs_cache.limit = runs_cache.size * 0.8
    assert await take_turns(proxy, 31, 32) == runs
    assert await proxy.metric("cache_bytes") <= runs_cache.limit
    assert await proxy.metric("cache_evictions_total", kind="packed") > 0
    assert await proxy.metric("cache_misses_total") == 0


async def test_packing_begins_before_the_cache_is_full(proxy, crowded):
    _, runs_cache = crowded
    runs_cache.limit = runs_cache.size * 1.5
    await proxy.send(work(0, 31))
    assert 0 < await proxy.metric("cache_evictions_total", kind="packed") < AGENTS / 2


async def test_runs_lose_their_watchers_before_any_is_dropped(proxy, crowded):
    runs, runs_cache = crowded
    runs_cache.limit = runs_cache.size * 0.53
    assert await take_turns(proxy, 31, 32, 33) == runs
    assert await proxy.metric("cache_bytes") <= runs_cache.limit
    assert await proxy.metric("cache_evictions_total", kind="unwatched") > 0
    assert await proxy.metric("cache_misses_total") == 0


async def test_finished_runs_do_not_cost_a_live_one_its_watchers(proxy, crowded):
    _, runs_cache = crowded
    runs_cache.limit = runs_cache.size / 2
    supervisors = []
    for step in range(60):
        live = await proxy.send(work(AGENTS, step + 1))
        supervisors.append(runs_cache.get(live.run).supervisor)
        await proxy.send(work(AGENTS + 1 + step, 30))
        await proxy.service.ledger.flush()
    assert await proxy.metric("cache_evictions_total", kind="dropped") > 0
    assert len(set(supervisors)) < len(supervisors) / 2


async def test_a_cache_that_is_too_small_still_serves_most_agents(proxy, crowded):
    runs, runs_cache = crowded
    runs_cache.limit = runs_cache.size * 0.22
    assert await take_turns(proxy, 31, 32, 33) == runs
    assert await proxy.metric("cache_bytes") <= runs_cache.limit
    assert 0 < await proxy.metric("cache_misses_total") < 3 * AGENTS / 2


async def test_a_run_is_not_dropped_before_the_store_has_it(proxy, crowded, monkeypatch):
    runs, runs_cache = crowded
    monkeypatch.setattr(cache, "OVERRUN", 1_000)
    runs_cache.limit = runs_cache.size / 100
    async with proxy.service.ledger._backlog.writing:
        first = await proxy.send(work(AGENTS, 1))
        await proxy.send(work(AGENTS + 1, 1))
        assert (await proxy.send(work(AGENTS, 2))).run == first.run
    assert await take_turns(proxy, 31) == runs


async def test_idle_runs_make_room_before_live_ones_are_packed(proxy, crowded, monkeypatch):
    _, runs_cache = crowded
    monkeypatch.setattr(cache, "IDLE_S", 0)
    monkeypatch.setattr(cache, "MOST_UNPACKED", 1)
    runs_cache.limit = runs_cache.size
    await proxy.send(work(AGENTS, 30))
    assert await proxy.metric("cache_evictions_total", kind="idle") > 0
    assert await proxy.metric("cache_evictions_total", kind="packed") == 0


async def test_idle_runs_make_room_before_live_ones_lose_anything(proxy, crowded, monkeypatch):
    _, runs_cache = crowded
    monkeypatch.setattr(cache, "IDLE_S", 0)
    runs_cache.limit = runs_cache.size / 4
    await proxy.send(work(AGENTS, 30))
    assert await proxy.metric("cache_evictions_total", kind="idle") > 0
    for kind in ("unwatched", "dropped"):
        assert await proxy.metric("cache_evictions_total", kind=kind) == 0


@pytest.mark.parametrize("is_watched", [True, False])
async def test_a_packed_run_is_nudged_and_halted_like_any_other(proxy, upstream, is_watched):
    async def play(task, is_packed):
        seen = []
        for step in range(14):
            reply = await proxy.send(chat.loop(step, task * 80))
            seen.append((reply.action, upstream.last.nudges))
            if is_packed:
                opened = proxy.service.ledger.cache.get(reply.run)
                opened.pack()
                if not is_watched:
                    opened.supervisor = None
        return seen

    plain = await play("Ship it. ", is_packed=False)
    assert await play("Ship that. ", is_packed=True) == plain
    assert {"nudge", "halt"} <= {action for action, _ in plain}
    assert await proxy.metric("cache_misses_total") == 0


async def test_a_request_unpacks_only_the_ends_of_a_packed_run(proxy):
    reply = await proxy.send(work(0, 20 * BLOCK))
    await proxy.service.ledger.flush()
    proxy.service.ledger.cache.get(reply.run).pack()
    packing._unpack.cache_clear()
    assert (await proxy.send(work(0, 20 * BLOCK + 1))).run == reply.run
    await proxy.service.ledger.flush()
    assert 0 < packing._unpack.cache_info().misses <= 12  # Of 42.


async def test_a_run_that_branches_off_another_has_its_whole_transcript(proxy):
    await proxy.send(work(0, 3))
    branch = await proxy.send(work(0, 2) + chat.step("call_other", "read", "Another part."))
    assert "Part 0.0" in (await proxy.api(f"runs/{branch.run}")).raw.decode()


async def test_the_setting_applies_at_once(idle_proxy):
    proxy = await idle_proxy.start("memory_mb: 512")
    await proxy.reconfigure("memory_mb: 1024")
    assert proxy.service.ledger.cache.limit == 672 << 20


async def test_an_idle_hold_sleeps_until_its_decision_and_stays_cached(idle_proxy, monkeypatch):
    looks, look = [], holds._final_decision
    monkeypatch.setattr(holds, "_final_decision", lambda *one: looks.append(1) or look(*one))
    rules = "policies: {default: {breakpoints: {after: [deploy]}}}"
    proxy = await idle_proxy.start(f"{rules}\nkeys: [{listed()}]")
    held = asyncio.create_task(proxy.send(chat.loop(1), stream=True))
    hold = await proxy.next_hold()
    await eventually(lambda: proxy.metric("open_holds"))
    proxy.service.ledger.cache.limit = 0
    await proxy.send(work(0, 1))
    await asyncio.sleep(0.3)
    before = len(looks)
    await asyncio.sleep(0.3)
    assert len(looks) == before
    await proxy.api(f"holds/{hold['id']}", {"decision": "continue"})
    assert (await held).status == 200
