"""What Azure, gateways and Codex need of routes, keys and errors."""

import json

import pytest
from aiohttp import web

from loopwarden.dialects.routes import MESSAGES, headers_for_key
from tests.support import chat, messages, responses
from tests.support.operator import policy
from tests.support.proxy import KEY, listed
from tests.support.scripts import call

pytestmark = pytest.mark.profiles

OWN_KEY = "dummy-key-of-the-upstream"
HELLO = [chat.user("Hello.")]


@pytest.fixture
def with_own_key(idle_proxy, monkeypatch):
    monkeypatch.setenv("OWN_KEY", OWN_KEY)
    return lambda settings="": idle_proxy.start(
        f'upstreams: {{default: {{base_url: "$UPSTREAM", api_key_env: OWN_KEY, {settings}}}}}\n'
        f"keys: [{listed()}]"
    )


async def test_an_upstream_with_its_own_key_serves_azures_routes(with_own_key):
    proxy = await with_own_key()
    for route, status in {
        "/responses?api-version=1": 200,
        "/v1/responses": 200,
        "/v1/responses/input_tokens": 200,
        "/v1/embeddings": 200,
        "/deployments/small/embeddings": 200,
        "/v1/files": 403,
    }.items():
        reply = await proxy.request("POST", f"/openai{route}", json={"input": "Hello."})
        assert reply.status == status, route
    assert (await proxy.request("GET", "/openai/v1/models")).status == 200


@pytest.mark.parametrize(
    ("settings", "sent", "carried"),
    [
        ("", {"x-api-key": KEY}, [None, OWN_KEY]),
        ("", {"Authorization": f"Bearer {KEY}"}, [f"Bearer {OWN_KEY}", OWN_KEY]),
        ("api_key_header: authorization", {"x-api-key": KEY}, [f"Bearer {OWN_KEY}", None]),
    ],
)
async def test_a_gateway_can_have_its_key_as_a_bearer_token(
    with_own_key, upstream, settings, sent, carried
):
    proxy = await with_own_key(settings)
    headers = {"anthropic-version": "2023-06-01", **sent}
    await proxy.send(HELLO, target=messages.PATH, key=None, headers=headers)
    assert [upstream.last.headers.get(one) for one in ("authorization", "x-api-key")] == carried


def test_anthropic_itself_is_never_given_a_key_as_a_bearer_token():
    sent = {"anthropic-version", "authorization"}
    assert headers_for_key(sent, MESSAGES.provider.base_url) == ["x-api-key"]


def failure_in(reply):
    return json.loads(reply.raw.split(b"data: ")[-1])["response"]["error"]["code"]


@pytest.mark.parametrize(
    ("status", "code"),
    [(429, "rate_limit_exceeded"), (503, "server_error"), (401, "invalid_prompt")],
)
async def test_an_error_in_an_open_stream_says_whether_to_retry(idle_proxy, upstream, status, code):
    async def fails_after_the_veto(request):
        if len(upstream.received) == 1:
            return await upstream.play(request)
        return web.json_response({"error": {"message": "No."}}, status=status)

    upstream.script, upstream.handler = lambda seen: call("drop"), fails_after_the_veto
    proxy = await idle_proxy.start(policy(tools={"deny": ["drop"]}))
    reply = await proxy.request("POST", responses.PATH, json={"input": HELLO, "stream": True})
    assert failure_in(reply) == code


async def test_a_shutdown_in_an_open_stream_can_be_retried(proxy, upstream, operator):
    upstream.script = lambda seen: call("publish")
    await proxy.restart(policy(tools={"ask": ["publish"]}))
    body = {"input": HELLO, "stream": True}
    asking = operator.spawn(proxy.request("POST", responses.PATH, json=body))
    await operator.waiting(1)
    await proxy.stop()
    assert failure_in(await asking) == "server_error"
