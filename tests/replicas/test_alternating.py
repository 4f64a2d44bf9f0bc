"""Two replicas that take turns act as one."""

import asyncio

import pytest

from tests.support.operator import policy
from tests.support.proxy import eventually
from tests.support.scripts import LADDER, LADDER_NOTES, PREFIX, answers, healthy, stuck, thoughtful

CHECK_IN = policy(watchers={"check_in": {"after": 3, "every": 50, "action": "ask"}})
histories = pytest.mark.parametrize("style", ["chat", "chained"])


async def story(upstream, agent):
    """What the agent and the model went through."""
    upstream.seen.clear()
    ending = await agent.run(30)
    assert len(set(agent.runs)) == 1
    assert upstream.refusals == []
    return ending, agent.actions, list(upstream.seen)


async def test_a_stuck_run_is_nudged_and_halted_as_on_one(fleet, upstream, style, stream):
    upstream.script = thoughtful(stuck)
    await fleet.start()
    alone = fleet.agent(await fleet.proxy("alone"), style=style, stream=stream)
    agent = fleet.agent(style=style, stream=stream)
    assert await story(upstream, agent) == await story(upstream, alone)
    assert (agent.actions[-1], upstream.seen[-1].nudges) == ("halt", LADDER_NOTES)
    assert await fleet.metric("interventions_total") == len(LADDER)
    assert await fleet.metric("stuck_runs") == 1
    assert await fleet.metric("failed_open_total") == 0
    upstream.script = answers
    agent.say("Sum up what you have.")
    assert await agent.run() == "Done."
    assert upstream.seen[-1].nudges >= 2 and not upstream.saw_an_id_of_ours


@histories
@pytest.mark.parametrize(
    "budget", [{"rounds": 5}, {"tokens": 500}, {"run": {"tokens": 500}}, {"day": {"tokens": 500}}]
)
async def test_a_budget_is_spent_at_the_same_step(fleet, upstream, style, stream, budget):
    upstream.script, config = healthy(20), policy(watchers={"budget": budget | {"action": "halt"}})
    await fleet.start(config)
    alone = fleet.agent(await fleet.proxy("alone", config), style=style, stream=stream)
    agent = fleet.agent(style=style, stream=stream)
    assert await story(upstream, agent) == await story(upstream, alone)
    assert agent.actions[4:] == ["nudge", "halt"]


@histories
async def test_a_veto_stays_in_the_history(fleet, upstream, style, stream):
    upstream.script = lambda seen: stuck(seen) if seen.steps == 1 else healthy(5)(seen)
    config = policy(tools={"deny": ["deploy"]})
    await fleet.start(config)
    alone = fleet.agent(await fleet.proxy("alone", config), style=style, stream=stream)
    agent = fleet.agent(style=style, stream=stream)
    assert await story(upstream, agent) == await story(upstream, alone)
    assert {call.tool for call in agent.calls} == {"read"}


@histories
async def test_commands_reach_the_other_replica_once(fleet, upstream, style):
    upstream.script = thoughtful(healthy(20))
    a, b = await fleet.start()
    agent = fleet.agent(style=style)
    await agent.run(2)
    await fleet.operator(b).command(agent.runs[0], "nudge", "Skip the appendix.")
    await agent.run(3)
    assert [seen.nudges for seen in upstream.seen] == [0, 0, 1, 1, 1]
    await fleet.operator(a).command(agent.runs[0], "stop", "Too costly.")
    assert "Too costly." in await agent.run()
    assert len(upstream.seen) == 5
    for replica in (a, b):
        (listed,) = (await replica.api("runs")).body["runs"]
        assert (listed["id"], listed["steps"], listed["state"]) == (agent.runs[0], 5, "halted")


@histories
async def test_a_hold_is_decided_from_the_other_replica(fleet, upstream, style, stream):
    upstream.script = thoughtful(healthy(5))
    a, b = await fleet.start(CHECK_IN)
    agent, operator = fleet.agent(style=style, stream=stream), fleet.operator(a)
    running = operator.start(agent)
    await fleet.operator(b).waiting(1)
    decided = await operator.decide(await operator.hold(), "nudge", "Skip the appendix.")
    assert decided.status == 200
    assert await running == "Done."
    assert [seen.nudges for seen in upstream.seen] == [0, 0, 0, 1, 1, 1]
    assert await operator.holds() == await fleet.operator(b).holds() == []


async def test_of_two_decisions_at_once_one_counts(fleet, upstream):
    upstream.script = healthy(4)
    first, second = map(fleet.operator, await fleet.start(CHECK_IN))
    for number in range(6):
        running = first.start(fleet.agent(task=f"Ship part {number}."))
        hold = await first.hold()
        go, stop = await asyncio.gather(first.decide(hold, "continue"), second.decide(hold, "stop"))
        assert sorted([go.status, stop.status]) == [200, 409]
        assert (await running).startswith("Done." if go.status == 200 else PREFIX)
    assert await fleet.metric("decisions_total") == 6


async def test_a_held_request_that_is_resent_to_the_other_replica_joins_its_hold(fleet, upstream):
    upstream.script = healthy(5)
    a, b = map(fleet.operator, await fleet.start(CHECK_IN))
    agent = fleet.agent()
    running = b.start(agent)
    await b.waiting(1)
    hold = await b.hold()
    await b.leave(running)
    running = a.start(agent)
    await a.waiting(1)
    assert [one["id"] for one in await a.holds()] == [hold["id"]]
    await b.decide(hold, "continue")
    assert await running == "Done."
    assert await fleet.metric("interventions_total", action="ask") == 1


async def test_many_runs_at_once_are_kept_apart(fleet, upstream):
    upstream.script = stuck
    a, _ = await fleet.start()
    agents = [fleet.agent(task=f"Ship part {number}.", stream=number % 2) for number in range(8)]
    await asyncio.gather(*(agent.run() for agent in agents))
    assert {len(set(agent.runs)) for agent in agents} == {1}
    assert len({tuple(agent.actions) for agent in agents}) == 1

    async def all_halted():
        return [one["state"] for one in (await a.api("runs")).body["runs"]] == ["halted"] * 8

    await eventually(all_halted)
