"""A summary that one replica has relayed joins a lap that reaches another."""

import pytest

from tests.support.compacting import TASK, Model, go_round
from tests.support.scripts import LADDER
from tests.support.speakers import DIALECTS


@pytest.mark.parametrize("style", DIALECTS)
@pytest.mark.parametrize("progress", [False, True], ids=["stuck", "healthy"])
async def test_laps_are_one_run_across_replicas(fleet, upstream, style, stream, progress):
    replicas = await fleet.start()
    # Laps of any length then begin on either replica.
    fleet.balancer.targets = [replicas[n].url for n in (0, 1, 1)]
    model = upstream.script = Model(progress=progress)
    agent = fleet.agent(task=TASK, style=style, stream=stream)
    await go_round(agent, model, 8)
    assert set(agent.actions) == ({"forward"} if progress else {"forward", *LADDER})
    assert len(set(agent.runs)) == 1
