"""Counts that come in another mode than the policy's. The proxy checks that each began at zero."""

import pytest
from aiohttp import web

from tests.support.operator import policy
from tests.support.scripts import Move, call, healthy, stuck


@pytest.mark.parametrize(("before", "after"), [("shadow", "enforce"), ("enforce", "shadow")])
async def test_a_stall_ends_in_the_mode_that_it_began_in(proxy, upstream, new_agent, before, after):
    def moves_on(seen):
        return call("read", path=f"page-{seen.steps}") if seen.steps < 9 else Move("Done.")

    await proxy.restart(policy(mode=before))
    upstream.script = stuck
    await (agent := new_agent()).run(4)
    await proxy.restart(policy(mode=after))
    upstream.script = moves_on
    await agent.run()
    assert await proxy.metric("recoveries_total", mode=before) == 1


async def test_a_refused_result_halts_a_run_in_shadow_mode(proxy, upstream, new_agent, operator):
    async def refuse_the_edit(request):
        if "Edited." in await request.text():
            return web.json_response({"error": {}}, status=400)
        return await upstream.play(request)

    await proxy.restart(policy(mode="shadow"))
    upstream.script, upstream.handler = healthy(3), refuse_the_edit
    await (agent := new_agent()).run(1)
    await operator.command(agent.runs[0], "pause")
    running = operator.start(agent)
    hold = await operator.hold()
    await operator.edit(hold, 0, "Edited.")
    await operator.decide(hold, "continue")
    await running
    assert await proxy.metric("interventions_total", watcher="breakpoint", mode="enforce") == 1
