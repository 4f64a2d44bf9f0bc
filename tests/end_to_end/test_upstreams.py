"""Reaching an upstream, and failing to."""

import asyncio
import socket
import ssl

import pytest
import trustme

from loopwarden.gateway.upstream import connections
from tests.support import chat, scripts
from tests.support.proxy import KEY, eventually
from tests.support.upstream import serving

HELLO = [chat.user("Hello.")]


def default_upstream(settings):
    return f'upstreams: {{default: {{base_url: "$UPSTREAM", {settings}}}}}'


@pytest.fixture
def deaf_url():
    """A port of our own on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize("target", [chat.PATH, "/v1/embeddings"])
async def test_an_unreachable_upstream_is_a_clear_error(proxy, deaf_url, target):
    await proxy.restart(upstream=f"{deaf_url}/v1?key={KEY}")
    reply = await proxy.send(HELLO, target=target)
    assert (reply.status, reply.headers["x-should-retry"]) == (502, "true")
    assert f"{deaf_url.removeprefix('http://')} is unreachable" in reply.body["error"]["message"]
    assert KEY.encode() not in reply.raw
    assert await proxy.metric("upstream_errors_total", kind="unreachable") == 1


@pytest.mark.parametrize("target", [chat.PATH, "/v1/embeddings"])
async def test_an_upstream_that_is_the_proxy_itself_is_a_clear_error(proxy, target):
    await proxy.restart(upstream=f"{proxy.url}/v1")
    reply = await proxy.send(HELLO, target=target)
    assert (reply.status, reply.headers["x-should-retry"]) == (508, "false")
    assert "this proxy itself" in reply.body["error"]["message"]


async def test_a_silent_upstream_times_out(proxy, upstream):
    await proxy.restart(default_upstream("read_timeout_s: 0.05"))
    upstream.handler = lambda request: asyncio.Event().wait()
    assert (await proxy.send(HELLO)).status == 504
    assert await proxy.metric("upstream_errors_total", kind="timeout") == 1


async def test_the_proxy_closes_an_idle_connection_before_the_upstream_does(
    proxy, upstream, monkeypatch
):
    assert connections.KEEPALIVE_S < 5
    monkeypatch.setattr(connections, "KEEPALIVE_S", 0.05)
    await proxy.restart()
    transports = []

    async def handler(request):
        transports.append(request.transport)
        return await upstream.play(request)

    async def is_closed():
        return transports[0].is_closing()

    upstream.handler = handler
    await proxy.send(HELLO)
    await asyncio.wait_for(eventually(is_closed), 10)


async def test_requests_go_through_the_outbound_proxy(proxy, upstream):
    async with serving() as outbound:
        await proxy.restart(default_upstream(f'proxy: "http://me:pw@127.0.0.1:{outbound.port}"'))
        assert (await proxy.send(HELLO)).status == 200
        assert outbound.last.target == f"{upstream.url}/chat/completions"
        assert outbound.last.headers["Proxy-Authorization"] == "Basic bWU6cHc="
    assert not upstream.received


async def test_a_dead_outbound_proxy_is_named(proxy, deaf_url):
    await proxy.restart(default_upstream(f'proxy: "{deaf_url}"'))
    assert "outbound `proxy`" in (await proxy.send(HELLO)).body["error"]["message"]


async def test_a_proxy_in_the_environment_is_not_used(proxy, deaf_url, monkeypatch):
    monkeypatch.setenv("http_proxy", deaf_url)
    monkeypatch.setenv("no_proxy", "")
    await proxy.restart()
    assert (await proxy.send(HELLO)).status == 200


async def test_a_private_authority_is_trusted_only_with_its_bundle(proxy, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    async with serving(context) as secure:
        await proxy.restart(upstream=secure.url.replace("http:", "https:"))
        assert "ca_bundle" in (await proxy.send(HELLO)).body["error"]["message"]
        await proxy.restart(default_upstream("ca_bundle: authority.pem"))
        assert (await proxy.send(HELLO)).status == 200
        await proxy.stop()


@pytest.mark.parametrize(
    ("earlier", "within_s", "hang_ups", "status", "requests"),
    [(1, 60, 1, 200, 2), (1, 60, 2, 502, 2), (1, 0, 1, 502, 1), (0, 60, 1, 502, 1)],
    ids=["at once", "twice", "later", "on a new connection"],
)
async def test_a_request_that_crosses_with_a_hang_up_is_sent_once_more(
    proxy, upstream, monkeypatch, earlier, within_s, hang_ups, status, requests
):
    async def hang_up(request):
        if len(upstream.received) <= earlier + hang_ups:
            request.transport.close()
        return await upstream.play(request)

    for _ in range(earlier):
        await proxy.send(HELLO)
    monkeypatch.setattr(connections, "CROSSED_WITHIN_S", within_s)
    upstream.handler = hang_up
    assert (await proxy.send(HELLO)).status == status
    assert len(upstream.received) == earlier + requests


async def test_a_veto_is_not_put_back_into_another_dialect(proxy, upstream):
    await proxy.restart("policies: {default: {tools: {deny: [deploy]}}}")
    upstream.script = scripts.heeds_a_nudge()
    await proxy.send(HELLO)
    reply = await proxy.request("POST", "/v1/responses", json={"model": "m", "input": HELLO})
    assert reply.status == 200
    assert [request.nudges for request in upstream.received] == [0, 1, 0, 1]
    assert b"tool_call_id" not in upstream.last.raw


@pytest.mark.parametrize(("status", "hints"), [(200, 0), (404, 1)])
async def test_an_upstream_that_begins_with_404_gets_one_hint(
    proxy, upstream, caplog, status, hints
):
    upstream.answer_with(status=status)
    assert [(await proxy.send(HELLO)).status for _ in range(2)] == [status] * 2
    assert caplog.text.count("its base URL, which usually ends in /v1") == hints
