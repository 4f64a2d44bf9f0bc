"""An agent on the real SDK, a scripted model, and the proxy between them."""

from itertools import pairwise

import pytest

from tests.support import chat
from tests.support.agent import FORBIDDEN
from tests.support.scripts import LADDER, LADDER_NOTES, PREFIX, call, healthy, heeds_a_nudge, stuck

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def assert_each_extends_the_last(received):
    for before, after in pairwise(one.messages for one in received):
        assert after[: len(before)] == before


@both_ways
async def test_a_stuck_model_is_nudged_twice_and_halted_in_the_end(
    proxy, upstream, new_agent, stream
):
    upstream.script = stuck
    agent = new_agent(stream=stream)
    answer = await agent.run()
    assert [action for action in agent.actions if action != "forward"] == LADDER
    assert agent.actions.index("nudge") <= 5
    assert agent.actions.index("halt") <= 12
    assert answer.startswith(PREFIX)
    assert "deploy" in answer and "permission denied" in answer
    assert len(upstream.received) == 12
    assert len(set(agent.runs)) == 1
    assert await proxy.metric("interventions_total", action="nudge", mode="enforce") == 2
    assert await proxy.metric("requests_total", key="unknown", dialect="chat", action="halt") == 1
    assert await proxy.metric("recoveries_total") == 0


@both_ways
@pytest.mark.parametrize(
    ("finishes_at", "recoveries"), [(0, 0), (10, 1)], ids=["answers at once", "works on"]
)
async def test_a_model_that_heeds_the_nudge_has_recovered_if_it_works_on(
    proxy, upstream, new_agent, stream, finishes_at, recoveries
):
    upstream.script = heeds_a_nudge(then=healthy(finishes_at))
    agent = new_agent(stream=stream)
    assert await agent.run() == "Done."
    assert agent.actions.count("nudge") == 1
    assert await proxy.metric("recoveries_total") == recoveries
    assert await proxy.metric("stall_endings_total") == 1


@both_ways
async def test_a_healthy_run_arrives_byte_for_byte(proxy, upstream, new_agent, stream):
    upstream.script = healthy(60)
    agent = new_agent(stream=stream)
    assert await agent.run() == "Done."
    assert [one.raw for one in upstream.received] == agent.sent
    assert agent.actions == ["forward"] * 61
    assert len(set(agent.runs)) == 1
    for kind, each in {"input": 100, "output": 7, "cached": 40}.items():
        assert await proxy.metric("tokens_total", kind=kind) == 61 * each
    for histogram in ("overhead", "upstream_duration", "upstream_first_byte"):
        assert await proxy.metric(f"{histogram}_seconds_count") == 61
    assert await proxy.metric("failed_open_total") == 0


async def test_a_stuck_run_in_shadow_arrives_byte_for_byte(proxy, upstream, new_agent):
    await proxy.restart(shadow=True)
    upstream.script = stuck
    agent = new_agent()
    assert await agent.run(20) is None
    assert [one.raw for one in upstream.received] == agent.sent
    assert agent.actions == ["forward"] * 20
    assert await proxy.metric("interventions_total", action="nudge", mode="shadow") == 2
    assert await proxy.metric("interventions_total", action="halt", mode="shadow") == 1


async def test_each_request_extends_the_last_across_restarts(proxy, upstream, new_agent):
    upstream.script = stuck
    agent = new_agent()
    while await agent.run(1) is None:
        await proxy.restart()
    assert_each_extends_the_last(upstream.received)
    assert upstream.last.nudges == LADDER_NOTES
    assert len(set(agent.runs)) == 1


async def test_a_resent_request_changes_nothing(proxy, upstream):
    once = await proxy.send_each(chat.loop(12), key="another-dummy-key")
    upstream.received.clear()
    for steps, expected in enumerate(once):
        replies = [await proxy.send(chat.loop(steps)) for _ in range(3 if steps else 1)]
        assert {(one.action, one.run) for one in replies} == {(expected.action, replies[0].run)}
    assert len({one.raw for one in upstream.received}) == len(once) - 1
    assert await proxy.metric("interventions_total") == 2 * len(LADDER)


async def test_halting_one_run_leaves_its_twin_alone(proxy, upstream, new_agent):
    doomed, twin = new_agent(), new_agent()
    upstream.script = lambda seen: call("read", path="README")
    await doomed.run(1)
    twin.messages = list(doomed.messages)
    for _ in range(12):
        upstream.script = healthy(20)
        await twin.run(1)
        assert upstream.last.nudges == 0
        if "halt" not in doomed.actions:
            upstream.script = stuck
            await doomed.run(1)
    upstream.script = healthy(20)
    assert doomed.actions[-1] == "halt"
    assert await twin.run() == "Done."
    assert set(twin.actions) == {"forward"}
    assert twin.runs[-1] != doomed.runs[-1]


async def test_a_halt_sticks_until_a_person_speaks(proxy, upstream, new_agent):
    upstream.script = stuck
    agent = new_agent()
    await agent.run()
    agent.say("You did not use a tool in your previous response! Please retry.")
    with pytest.raises(FORBIDDEN, match="permission denied"):
        await agent.run()
    agent.say("I have fixed the permissions. Read the handbook first.")
    upstream.script = healthy(16)
    assert await agent.run() == "Done."
    assert_each_extends_the_last(upstream.received)
    assert len(set(agent.runs)) == 1
    assert await proxy.metric("interventions_total", action="halt") == 1
    assert await proxy.metric("recoveries_total") == 0


@both_ways
async def test_a_halt_has_as_many_choices_as_were_asked_for(new_agent, stream):
    completions = new_agent().client.chat.completions
    request = {"model": "scripted", "messages": chat.loop(12), "n": 3}
    if stream:
        async with completions.stream(**request) as events:
            reply = await events.get_final_completion()
    else:
        reply = await completions.create(**request)
    assert [choice.finish_reason for choice in reply.choices] == ["stop"] * 3
    assert all(choice.message.content.startswith(PREFIX) for choice in reply.choices)
