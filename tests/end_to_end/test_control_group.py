"""A share of runs on which stalls are only recorded."""

import pytest

from loopwarden.supervision.runs import Group, group_of
from tests.support import chat
from tests.support.scripts import Move, heeds_a_nudge, stuck


def policy(share, rest=""):
    prices = "prices: {scripted: {input: 1000, output: 0}}"
    return f"{prices}\npolicies: {{default: {{control_group: {share}, {rest}}}}}"


def test_the_share_of_ids_is_the_policys():
    groups = [group_of(f"{n:02x}" * 8, 0.25) for n in range(256)]
    assert groups.count(Group.CONTROL) == 64


async def test_a_run_keeps_its_side_until_the_control_group_is_ended(proxy):
    async def stalled(steps):
        replies = [
            await proxy.send(chat.loop(steps), headers={"x-loopwarden-run": f"job-{n}"})
            for n in range(12)
        ]
        return [reply.action for reply in replies]

    await proxy.restart(policy(0.5))
    first = await stalled(12)
    assert set(first) == {"forward", "halt"}
    await proxy.restart(policy(0.9))
    assert await stalled(13) == first
    await proxy.restart(policy(0))
    assert set(await stalled(14)) == {"halt"}


async def test_a_control_run_is_left_alone_until_its_budget_is_spent(proxy, upstream, new_agent):
    await proxy.restart(policy(1, "watchers: {budget: {rounds: 14, warn_at: 1, action: halt}}"))
    upstream.script = stuck
    assert "14 rounds" in await (agent := new_agent()).run()
    assert [one.raw for one in upstream.received] == agent.sent[:14]
    assert await proxy.metric("interventions_total", action="halt", mode="shadow") == 1


async def test_tool_rules_bind_a_control_run(proxy, upstream, new_agent):
    await proxy.restart(policy(1, "tools: {deny: [deploy]}"))
    upstream.script = heeds_a_nudge()
    assert await (agent := new_agent()).run() == "Done."
    assert (agent.calls, agent.actions) == ([], ["veto"])


async def test_the_sides_are_compared_in_the_api_and_the_metrics(proxy, upstream, new_agent):
    await proxy.restart(policy(0.5))
    upstream.script = lambda seen: Move("Done.") if seen.nudges or seen.steps == 8 else stuck(seen)
    agents = [new_agent(extra_headers={"x-loopwarden-run": f"job-{n}"}) for n in range(6)]
    for agent in agents:
        await agent.run()
    treated = [agent for agent in agents if "nudge" in agent.actions]
    assert 0 < len(treated) < len(agents)
    stalled_at = treated[0].actions.index("nudge")
    (row,) = (await proxy.api("groups")).body["keys"]
    for group, size, requests in (
        ("treated", len(treated), 1),
        ("control", len(agents) - len(treated), 9 - stalled_at),
    ):
        side, after = row[group], size * requests
        assert (side["runs"], side["stalled"], side["ended"]) == (size, size, size)
        for event in ("began", "stalled", "ended"):
            assert await proxy.metric("group_runs_total", group=group, event=event) == size
        assert side["after_stall"]["tokens"] == 107 * after
        assert await proxy.metric("tokens_after_stall_total", group=group) == 107 * after
        cost = await proxy.metric("cost_after_stall_usd_total", group=group)
        assert cost == pytest.approx(0.1 * after)


async def test_a_halted_stall_has_not_ended(proxy, upstream, new_agent):
    await proxy.restart(policy(1e-12))
    upstream.script = stuck
    await new_agent().run()
    (row,) = (await proxy.api("groups")).body["keys"]
    assert (row["treated"]["stalled"], row["treated"]["ended"], row["control"]["runs"]) == (1, 0, 0)
