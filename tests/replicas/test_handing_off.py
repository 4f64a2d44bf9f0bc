"""Every replica knows which replies were the stronger model's."""

import copy

import pytest

from tests.support.handing import LADDER, bind, elsewhere, rescued, steps_of_strong
from tests.support.operator import policy
from tests.support.upstream import serving


@pytest.mark.parametrize("style", ["chat", "messages", "referring", "chained"])
async def test_replicas_take_turns_through_a_hand_off(fleet, upstream, style, stream):
    await fleet.start(policy(escalation=LADDER))
    bind(upstream)
    upstream.script = rescued
    assert await fleet.agent(style=style, stream=stream).run() == "Done."
    assert (steps_of_strong(upstream), upstream.refusals) == ([6, 7, 8], [])
    assert await fleet.metric("interventions_total", action="hand_off") == 3


async def test_a_fork_goes_on_at_a_replica_that_never_saw_the_run(fleet, upstream):
    async with serving() as other:
        first, second = await fleet.start(elsewhere(other.url, has_key=False))
        bind(upstream, other)
        upstream.script = other.script = rescued
        agent, fork = (fleet.agent(one, style="responses") for one in (first, second))
        await agent.run(9)
    fork.messages = copy.deepcopy(agent.messages)
    await agent.run()
    fork.say("Now take the other road.")
    assert (await fork.run(), upstream.refusals) == ("Done.", [])
    assert steps_of_strong(other) == [6, 7, 8] and fork.runs[-1] != agent.runs[-1]
