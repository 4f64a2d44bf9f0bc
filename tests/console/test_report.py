"""`GET /api/report`."""

import sqlite3
from contextlib import closing

import pytest

from loopwarden.ledger import index, store
from tests.console.crowd import crowd
from tests.support import chat, week
from tests.support.proxy import eventually, listed
from tests.support.week import groups_of, report


async def test_a_week_of_traffic_adds_up(proxy, upstream, monkeypatch):
    await proxy.restart(week.CONFIG)
    monkeypatch.setattr(store, "TALLIES_AT_ONCE", 3)
    runs = await week.live_through([proxy], upstream, monkeypatch)
    await week.assert_reported(await proxy.restart(), runs)


async def test_a_run_is_counted_once_as_it_goes_on_and_follows_its_renamed_key(proxy):
    await proxy.restart(f"keys: [{listed('old')}]")
    for steps in range(3):
        await proxy.send(chat.loop(steps))
        total = (await report(proxy))["total"]
        assert (total["runs"], total["requests"]) == (1, steps + 1)
    await proxy.restart(f"keys: [{listed('new')}]")
    assert list(groups_of(await report(proxy, "key=new"))) == ["new"]


async def test_a_backlog_is_owned_up_to_and_then_indexed_behind(proxy, monkeypatch):
    await crowd(proxy, 1_000, at_once=700)
    await proxy.stop()
    with closing(sqlite3.connect(proxy.store)) as ledger, ledger:
        ledger.execute("INSERT OR IGNORE INTO unindexed SELECT number FROM runs")
        ledger.execute("UPDATE runs SET body = x'c1' WHERE number = 500")
        ledger.execute("DELETE FROM tallies")
    monkeypatch.setattr(index, "BATCHES_FOR_A_REPORT", 1)
    await proxy.start()
    assert not (await report(proxy))["is_complete"]

    async def is_indexed():
        with closing(sqlite3.connect(proxy.store)) as ledger:
            return not ledger.execute("SELECT 1 FROM unindexed").fetchone()

    await eventually(is_indexed)
    answer = await report(proxy)
    assert (answer["is_complete"], answer["total"]["runs"]) == (True, 999)


async def test_any_period_has_few_bars_and_a_bad_one_is_refused_by_name(proxy):
    await proxy.send(chat.loop(0))
    for query in ("since=90m", "since=2 D", "since=0", "since=0001-01-01&until=9999-01-01T00:00Z"):
        answer = await report(proxy, query)
        assert sum(bar["sums"]["runs"] for bar in answer["bars"]) == 1
        assert len(answer["bars"]) <= 101
    refusals = {
        "since=7": "since: write a time ago",
        "until=nan": "until: write a time ago",
        "since=1d&until=2d": "The period is empty",
        "by=repo": "label:repo",
        "snice=1d": "snice",
    }
    for query, words in refusals.items():
        reply = await proxy.api(f"report?{query}")
        assert (reply.status, words in reply.body["error"]["message"]) == (400, True)


async def test_a_model_with_no_price_is_counted_apart(proxy):
    await proxy.send(chat.loop(0))
    total = (await report(proxy))["total"]
    assert (total["usd"], total["unpriced"], total["tokens"]) == (pytest.approx(0), 1, 107)
