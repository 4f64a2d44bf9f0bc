"""A stronger model takes a stuck run for a few steps, and then hands it back."""

import pytest
from aiohttp import web

from tests.support.operator import policy
from tests.support.scripts import Move, call, stuck

LADDER = {"remedies": ["hand_off"], "hand_off": {"model": "strong"}}


def rescued(seen):
    """The run's own model deploys until it is shown a note. Four notes are enough."""
    notes = sum("found notes" in text for text in seen.texts)
    if notes >= 4:
        return Move("Done.")
    return call("read", path=f"page-{notes}") if notes or seen.model == "strong" else stuck(seen)


def steps_of_strong(upstream):
    return [seen.steps for seen in upstream.seen if seen.model == "strong"]


@pytest.fixture
async def handing_off(proxy, upstream):
    await proxy.restart(policy(escalation=LADDER))
    upstream.script = rescued


async def test_a_loop_is_rescued_and_handed_back(handing_off, upstream, agent):
    assert await agent.run() == "Done."
    assert agent.actions[6:] == ["hand_off"] * 3 + ["forward"] * 2
    assert (steps_of_strong(upstream), upstream.refusals) == ([6, 7, 8], [])


@pytest.mark.parametrize("style", ["chat"])
async def test_the_own_model_answers_if_the_stronger_one_fails(handing_off, upstream, agent):
    async def handler(request):
        if (await request.json())["model"] == "strong":
            return web.json_response({"error": {"message": "No."}}, status=500)
        return await upstream.play(request)

    upstream.handler = handler
    assert "was stopped" in await agent.run()
    assert len(agent.calls) == 9
