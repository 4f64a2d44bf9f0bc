"""History that the provider keeps."""

import json

import pytest

from tests.support import responses
from tests.support.agent import API_ERRORS, Agent
from tests.support.operator import policy
from tests.support.proxy import listed
from tests.support.scripts import LADDER, PREFIX, healthy, stuck
from tests.support.speakers import CHAINS

OTHER_KEY = "dummy-key-of-a-stranger"
chains = pytest.mark.parametrize("style", CHAINS)


def take_over(agent, other):
    agent.speaker.fields, agent.messages = dict(other.speaker.fields), list(other.messages)
    return agent


@pytest.fixture
async def own_key(proxy, monkeypatch):
    monkeypatch.setenv("OWN_KEY", "dummy-key-of-the-upstream")
    await proxy.restart(
        'upstreams: {default: {base_url: "$UPSTREAM", api_key_env: OWN_KEY, routes: ["* /*"]}}\n'
        f"keys: [{listed()}, {listed('other', OTHER_KEY)}]"
    )


@chains
async def test_an_unknown_chain_is_supervised_from_there_on(upstream, new_agent, style):
    upstream.script = stuck
    direct = Agent(upstream.url.removesuffix("/v1"), style=style)
    async with direct.client:
        await direct.run(3)
    agent = take_over(new_agent(style=style), direct)
    assert (await agent.run(14)).startswith(PREFIX)
    assert agent.actions.count("nudge") == 2
    assert len(set(agent.runs)) == 1


@chains
async def test_one_keys_chain_tells_another_key_nothing(upstream, new_agent, style):
    upstream.script = stuck
    first = new_agent(style=style)
    await first.run(7)
    stranger = take_over(new_agent(style=style, key=OTHER_KEY), first)
    await stranger.run(2)
    assert stranger.actions == ["forward"] * 2
    assert not set(stranger.runs) & set(first.runs)


@pytest.mark.parametrize("style", ["chained", "thread"])
async def test_a_halts_id_is_of_no_use_to_a_listed_key(proxy, upstream, new_agent, style):
    await proxy.restart(f"keys: [{listed(key=OTHER_KEY)}]")
    upstream.script = stuck
    first = new_agent(style=style)
    await first.run()
    first.say("Try the staging server.")
    with pytest.raises(API_ERRORS, match="no longer in the ledger"):
        await take_over(new_agent(style=style, key=OTHER_KEY), first).run()
    assert not upstream.saw_an_id_of_ours


@pytest.mark.parametrize("style", ["chained", "thread"])
async def test_a_resent_link_of_a_chain_changes_nothing(proxy, upstream, new_agent, style):
    upstream.script = stuck
    agent = new_agent(style=style)
    answer = None
    while answer is None:
        answer = await agent.run(1)
        again = await proxy.request("POST", upstream.last.target, data=agent.sent[-1])
        assert (again.status, again.action) == (200, agent.actions[-1])
    assert await proxy.metric("interventions_total") == len(LADDER)


@pytest.mark.parametrize("form", ["text", "wrap_up"])
async def test_a_resend_of_a_halted_conversation_changes_nothing(proxy, upstream, new_agent, form):
    upstream.script = stuck
    await proxy.restart(policy(halt={"form": form}))
    halt = await (agent := new_agent(style="conversation")).run()
    await proxy.restart()
    for _ in range(2):
        again = await proxy.request("POST", upstream.last.target, data=agent.sent[-1])
        assert again.body["output"][0]["content"][0]["text"] == halt
    agent.say("Leave it, and sum up.")
    upstream.script = healthy(0)
    assert await agent.run() == "Done."
    sent = [item for one in upstream.received for item in json.loads(one.raw).get("input", [])]
    results = [item["call_id"] for item in sent if item.get("type") == "function_call_output"]
    assert len(results) == len(set(results))


@pytest.mark.parametrize("style", [*CHAINS, "referring"])
async def test_behind_an_upstreams_own_key_a_key_reaches_only_what_it_made(
    proxy, own_key, upstream, new_agent, agent, style
):
    upstream.script = healthy(2)
    assert await agent.run() == "Done."
    agent.say("Now the appendix.")
    await proxy.restart()
    asked = len(upstream.received)
    with pytest.raises(API_ERRORS, match="has made no stored"):
        await take_over(new_agent(style=style, key=OTHER_KEY), agent).run()
    assert len(upstream.received) == asked
    assert await agent.run() == "Done."


async def test_behind_an_upstreams_own_key_a_conversation_may_open_with_a_large_body(
    proxy, own_key, upstream
):
    opening = {"items": [{"role": "user", "content": "x" * (2 << 20)}]}
    made = await proxy.request("POST", "/v1/conversations", json=opening)
    assert made.status == 200
    assert json.loads(upstream.last.raw) == opening
    assert (await proxy.request("GET", f"/v1/conversations/{made.body['id']}")).status == 200


async def test_behind_an_upstreams_own_key_a_conversations_broken_body_is_refused(proxy, own_key):
    broken = {"data": b"not gzip", "headers": {"Content-Encoding": "gzip"}}
    assert (await proxy.request("POST", "/v1/conversations", **broken)).status == 400


async def test_behind_an_upstreams_own_key_only_its_maker_fetches_a_response(proxy, own_key):
    made = await proxy.request("POST", responses.PATH, json={"input": "Hello."})
    target = f"{responses.PATH}/{made.body['id']}"
    assert (await proxy.request("GET", target)).status == 200
    assert (await proxy.request("GET", target, key=OTHER_KEY)).status == 404


@chains
async def test_behind_an_upstreams_own_key_a_person_can_resume(own_key, upstream, agent):
    upstream.script = stuck
    await agent.run()
    agent.say("Leave it, and sum up.")
    upstream.script = healthy(0)
    assert await agent.run() == "Done."


async def test_a_providers_id_reaches_the_client_unchanged(proxy, upstream):
    reply = await proxy.request("POST", responses.PATH, json={"input": "Hello."})
    assert reply.body["id"] in upstream.stored
    assert json.loads(upstream.last.raw) == {"input": "Hello."}
