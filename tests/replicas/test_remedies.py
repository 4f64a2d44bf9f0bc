"""A remedy is the same on every replica."""

import pytest

from tests.remedies.test_withholding import rescued
from tests.support.scripts import thoughtful


@pytest.mark.parametrize("style", ["chat", "chained", "messages"])
@pytest.mark.parametrize("thinks", [False, True])
async def test_replicas_withhold_a_call_once(fleet, upstream, style, thinks):
    replicas = await fleet.start()
    upstream.script, agent = thoughtful(rescued) if thinks else rescued, fleet.agent(style=style)
    agent.offer(deploy={}, read={})
    assert (await agent.run(), upstream.refusals) == ("Done.", [])
    assert [one.tool for one in agent.calls] == ["deploy"] * 6 + ["read"]
    assert (
        sum([await one.metric("interventions_total", action="withhold") for one in replicas]) == 1
    )
