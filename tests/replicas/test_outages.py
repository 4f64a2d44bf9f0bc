"""Redis is killed, frozen, or back empty."""

import logging

import pytest

from loopwarden.ledger import backlog, ledger
from loopwarden.ledger.redis import store as redis
from tests.support.operator import policy
from tests.support.proxy import eventually
from tests.support.redis import PASSWORD
from tests.support.scripts import LADDER_NOTES, PREFIX, answers, healthy, stuck, thoughtful
from tests.support.speakers import CHAINS

STUCK = [*["forward"] * 3, "nudge", "forward", "nudge", "withhold", "withhold", "halt"]


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(ledger, "PATIENCE_S", 1)
    monkeypatch.setattr(redis, "TIMEOUT_S", 1)


@pytest.fixture(params=[("kill", "start"), ("freeze", "thaw")], ids=["killed", "frozen"])
def outage(request, server, impatient):
    return [getattr(server, name) for name in request.param]


async def test_traffic_goes_on_and_full_service_returns(fleet, upstream, outage, caplog):
    fail, recover = outage
    caplog.set_level(logging.DEBUG)
    a, b = await fleet.start()
    fail()
    upstream.script, agent = healthy(20), fleet.agent()
    assert await agent.run() == "Done."
    assert [one.raw for one in upstream.received] == agent.sent
    upstream.script = stuck
    for agent in (fleet.agent(task="Deploy."), fleet.agent(a, task="Again.", style="chained")):
        assert (await agent.run()).startswith(PREFIX)
        assert (len(agent.actions), upstream.seen[-1].nudges) == (len(STUCK), 0)
    for replica in (a, b):
        assert await replica.metric("store_up") == 0
        assert await replica.metric("failed_open_total", part="store") > 10
        assert (await replica.admin("/readyz")).status == 200
        assert (await replica.api("holds")).status == 503
    assert 2 <= caplog.text.count("store is failing") <= 6
    recover()
    await fleet.store_is(up=True)
    agent = fleet.agent(task="Deploy once more.", style="chained")
    await agent.run()
    assert (agent.actions, len(set(agent.runs))) == (STUCK, 1)
    assert upstream.seen[-1].nudges == LADDER_NOTES
    assert caplog.text.count("store is back") == 2
    assert PASSWORD not in caplog.text


async def test_replicas_start_without_the_store(fleet, upstream, outage):
    fail, recover = outage
    fail()
    await fleet.start()
    assert await fleet.agent().run() == "Done."
    recover()
    await fleet.store_is(up=True)


@pytest.mark.parametrize("style", ["chat", *CHAINS])
async def test_the_other_replica_takes_over_what_was_done_in_an_outage(
    fleet, upstream, outage, style
):
    fail, recover = outage
    upstream.script = thoughtful(stuck)
    a, b = await fleet.start()
    fleet.balancer.targets, agent = [a.url], fleet.agent(style=style)
    await agent.run(4)
    fail()
    await agent.run(1)
    recover()
    await fleet.store_is(up=True)
    fleet.balancer.targets = [b.url]
    await agent.run()
    assert (agent.actions, len(set(agent.runs))) == (STUCK, 1)
    assert [seen.nudges for seen in upstream.seen] == [0, 0, 0, 1, 1, *range(2, LADDER_NOTES + 1)]


@pytest.mark.parametrize("style", ["chat", *CHAINS])
async def test_an_alternating_run_outlives_a_store_that_comes_back_empty(fleet, upstream, style):
    upstream.script = thoughtful(stuck)
    await fleet.start()
    agent = fleet.agent(style=style)
    await agent.run(4)
    await fleet.empty_the_store()
    await agent.run()
    assert (agent.actions, len(set(agent.runs))) == (STUCK, 1)
    await fleet.empty_the_store()
    upstream.script = answers
    agent.say("Sum up what you have.")
    assert await agent.run() == "Done."
    assert not upstream.saw_an_id_of_ours


@pytest.mark.parametrize("scope", ["run", "day"])
async def test_a_budget_outlives_a_store_that_comes_back_empty(fleet, upstream, scope):
    upstream.script = healthy(20)
    await fleet.start(policy(watchers={"budget": {scope: {"tokens": 500}, "action": "halt"}}))
    agent = fleet.agent()
    await agent.run(3)
    await fleet.empty_the_store()
    await agent.run()
    assert agent.actions[3:] == ["forward", "nudge", "halt"]


async def test_a_hold_outlives_a_store_that_comes_back_empty(fleet, upstream):
    upstream.script = healthy(5)
    config = policy(watchers={"check_in": {"after": 3, "every": 50, "action": "ask"}})
    a, b = map(fleet.operator, await fleet.start(config))
    running = a.start(fleet.agent())
    await b.waiting(1)
    await fleet.empty_the_store()
    await a.decide(await a.hold(), "stop", "Too costly.")
    assert "Too costly." in await running


async def test_a_store_that_is_emptied_with_no_outage_is_refilled(fleet, server, monkeypatch):
    monkeypatch.setattr(backlog, "MOST_AT_ONCE", 2)
    a, _ = await fleet.start()
    for number in range(9):
        await fleet.agent(task=f"Ship part {number}.").run()
    await eventually(lambda: lists(a, 9))
    server.client.flushdb()
    await eventually(lambda: lists(a, 9))
    assert len(server.client.keys("loopwarden:entries:*")) == 9


async def lists(replica, count):
    return len((await replica.api("runs")).body["runs"]) == count


async def test_a_write_that_arrives_late_is_not_charged_twice(
    fleet, upstream, server, impatient, monkeypatch
):
    def freeze_at_the_last_step(seen):
        if seen.steps == 2:
            server.freeze()
        return healthy(2)(seen)

    # Or the write that meets the frozen server might be an empty one.
    monkeypatch.setattr(ledger, "WRITE_BEHIND_S", 0.5)
    upstream.script = freeze_at_the_last_step
    a, _ = await fleet.start()
    agent = fleet.agent(a)
    assert await agent.run() == "Done."
    await fleet.store_is(up=False)
    server.thaw()
    await fleet.store_is(up=True)
    assert server.client.hget(f"loopwarden:account:{agent.runs[0]}", "requests") == b"3"
