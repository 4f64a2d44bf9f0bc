"""The stronger model is on another upstream, which gets nothing of the client's account."""

import json

import pytest

from tests.support import chat
from tests.support.agent import API_ERRORS
from tests.support.billing import spend_of
from tests.support.handing import (
    KEY_VARIABLE,
    OTHER_KEY,
    bind,
    elsewhere,
    rescued,
    steps_of_strong,
)
from tests.support.proxy import KEY
from tests.support.scripts import PREFIX, healthy
from tests.support.upstream import serving

IN_EACH_DIALECT = pytest.mark.parametrize("style", ["chat", "responses", "messages"])
SECRET = "secret-of-the-client"
MCP_TOOL = {"type": "mcp", "server_label": "docs", "authorization": SECRET}


@pytest.fixture
async def other(proxy, upstream, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, OTHER_KEY)
    async with serving() as other:
        upstream.script = other.script = rescued
        await proxy.restart(elsewhere(other.url))
        yield other


async def reasons(proxy, run):
    return " ".join(one["reason"] for one in (await proxy.api(f"runs/{run}")).body["revisions"])


@IN_EACH_DIALECT
async def test_a_loop_is_rescued_and_handed_back(other, upstream, agent, style):
    bind(upstream, other)
    assert await agent.run() == "Done."
    assert (steps_of_strong(other), steps_of_strong(upstream)) == ([6, 7, 8], [])
    assert upstream.refusals + other.refusals == []
    header = "x-api-key" if style == "messages" else "authorization"
    assert other.last.headers[header].endswith(OTHER_KEY)
    assert KEY in str(upstream.last.headers) and OTHER_KEY not in str(upstream.last.headers)
    assert KEY not in str([one.headers for one in other.received])


@pytest.mark.parametrize("has_key", [True, False])
async def test_nothing_of_the_clients_account_goes_there(other, proxy, has_key):
    await proxy.restart(elsewhere(other.url, has_key=has_key))
    names = ("cookie", "openai-organization", "chatgpt-account-id", "x-goog-api-key", "x-new")
    await proxy.send_each(
        chat.loop(6, task=f"Ship it with the key {KEY}."),
        target=f"/{SECRET}/openai/deployments/weak/chat/completions?key={SECRET}",
        key=None,
        headers={"api-key": KEY} | dict.fromkeys(names, SECRET),
        user=SECRET,
        api_key=SECRET,
        aws_secret_access_key=SECRET,
        azure_ad_token=SECRET,
        vertex_credentials=SECRET,
        litellm_metadata={"team": SECRET},
        user_config={"model_list": [{"litellm_params": {"api_key": SECRET}}]},
        max_tokens=99,
    )
    (got,) = other.received
    assert (got.target, got.body["model"], got.body["max_tokens"]) == (chat.PATH, "strong", 99)
    assert got.headers.get("authorization") == (f"Bearer {OTHER_KEY}" if has_key else None)
    assert KEY not in str(got) and SECRET not in str(got)


async def test_nothing_of_its_account_comes_back(other, proxy):
    async def handler(request):
        response = await other.play(request)
        response.headers.update({"set-cookie": "a=b", "openai-organization": "ours"})
        return response

    other.handler = handler
    reply = (await proxy.send_each(chat.loop(6)))[-1]
    assert reply.body["choices"][0]["message"]["tool_calls"][0]["function"]["name"] == "read"
    assert "set-cookie" not in reply.headers and "openai-organization" not in reply.headers


async def test_an_unlisted_key_cannot_spend_the_upstreams_own(other, proxy, new_agent):
    await proxy.restart(elsewhere(other.url, is_listed=False))
    agent = new_agent()
    assert PREFIX in await agent.run()
    assert other.received == [] and "listed keys only" in await reasons(proxy, agent.runs[-1])


async def test_an_unlisted_key_must_have_been_accepted(other, proxy, upstream, new_agent):
    await proxy.restart(elsewhere(other.url, has_key=False, is_listed=False))
    assert await new_agent().run() == "Done."
    upstream.answer_with(status=401)
    replies = await proxy.send_each(chat.loop(7), key="a-key-that-is-made-up")
    assert ({reply.status for reply in replies}, len(other.received)) == ({401}, 3)


async def test_no_setting_for_one_run_chooses_the_model(other, proxy, new_agent):
    agent = new_agent()
    await agent.run(1)
    layer = {"escalation": {"hand_off": {"model": "dearest"}}}
    assert (await proxy.api(f"runs/{agent.runs[-1]}/settings", layer)).status == 400


async def test_a_resend_does_not_reach_an_upstream_that_its_policy_has_lost(other, proxy):
    await proxy.send_each(chat.loop(6))
    await proxy.restart(elsewhere(other.url).replace('"strong"', '"cheaper"'))
    reply = await proxy.send(chat.loop(6))
    assert (reply.status, len(other.received)) == (200, 1)
    assert "does not name that model" in await reasons(proxy, reply.run)


@pytest.mark.parametrize("style", ["referring", "chained", "conversation", "thread"])
async def test_a_history_that_the_provider_keeps_stays_there(other, proxy, upstream, agent):
    bind(upstream, other)
    assert PREFIX in await agent.run()
    assert (len(agent.calls), other.received, upstream.refusals) == (9, [], [])
    assert "what its provider keeps" in await reasons(proxy, agent.runs[-1])


@pytest.mark.parametrize("style", ["referring", "chained", "thread"])
async def test_a_client_may_go_on_from_its_ids(other, upstream, agent, operator):
    """A run's opening refers to nothing yet, and the ids that it gets are unknown at home."""
    bind(upstream, other)
    upstream.script = other.script = healthy(6)
    upstream.answer_with(status=401)
    with pytest.raises(API_ERRORS):
        await agent.run(1)
    upstream.handler = None
    await operator.command(agent.runs[-1], "pause")
    running = operator.start(agent)
    await operator.decide(await operator.hold(), "hand_off")
    assert (await running, upstream.refusals + other.refusals) == ("Done.", [])
    assert steps_of_strong(other)[:2] == [0, 1] and upstream.seen[-1].steps == 6


@pytest.mark.parametrize(
    ("style", "fields"),
    [
        ("chat", {"tools": [MCP_TOOL]}),
        ("chat", {"data_sources": [{"parameters": {"authentication": {"key": SECRET}}}]}),
        ("messages", {"mcp_servers": [{"type": "url", "authorization_token": SECRET}]}),
        ("responses", {"tools": [MCP_TOOL]}),
        ("responses", {"tools": [{"type": "file_search", "vector_store_ids": ["vs_1"]}]}),
        ("responses", {"tools": [{"type": "code_interpreter", "container": "cntr_1"}]}),
        ("responses", {"prompt": {"id": "pmpt_1"}}),
    ],
)
async def test_a_servers_token_and_a_providers_ids_stay_at_home(other, new_agent, style, fields):
    agent = new_agent(style=style)
    agent.speaker.fields |= {"extra_body": fields}
    assert PREFIX in await agent.run()
    assert other.received == []


async def test_a_container_that_is_yet_to_be_made_ties_nothing(other, new_agent):
    agent = new_agent(style="responses")
    agent.speaker.fields |= {"tools": [{"type": "code_interpreter", "container": {"type": "auto"}}]}
    assert await agent.run() == "Done."


async def test_the_own_model_answers_if_it_is_gone(other, proxy, new_agent, stream):
    async with serving() as gone:
        await proxy.restart(elsewhere(gone.url))
    agent = new_agent(stream=stream)
    assert PREFIX in await agent.run()
    assert len(agent.calls) == 9 and "unreachable" in await reasons(proxy, agent.runs[-1])
    assert await proxy.metric("upstream_errors_total", upstream="other") == 3


async def test_its_own_prices_apply(other, proxy, new_agent):
    settings = json.loads(elsewhere(other.url))
    settings["upstreams"]["other"]["priced_as"] = "local"
    await proxy.restart(json.dumps(settings | {"prices": {"scripted": {"input": 1, "output": 1}}}))
    agent = new_agent()
    await agent.run()
    spend = await spend_of(proxy, agent.runs[-1])
    assert (spend["usd"], spend["unpriced"]) == (pytest.approx(8 * 107 / 1e6), 0)
