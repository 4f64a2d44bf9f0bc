"""WebSocket upgrades."""

import aiohttp
import pytest
from aiohttp import web

from tests.support.proxy import KEY

HEADERS = {"Authorization": f"Bearer {KEY}"}


async def test_an_upgrade_on_the_responses_route_gets_426(proxy, upstream):
    with pytest.raises(aiohttp.WSServerHandshakeError) as refusal:
        await proxy.http.ws_connect(f"{proxy.url}/v1/responses", headers=HEADERS)
    assert refusal.value.status == 426
    assert upstream.received == []


async def test_another_upgrade_is_relayed_both_ways_to_its_close(proxy, upstream):
    async def echo(request):
        socket = web.WebSocketResponse(protocols=["realtime"])
        await socket.prepare(request)
        await socket.send_str((await socket.receive_str()).upper())
        await socket.send_bytes(await socket.receive_bytes())
        await socket.close(code=4001, message=b"That is all.")
        return socket

    upstream.handler = echo
    url = f"{proxy.url}/v1/realtime?model=scripted"
    async with proxy.http.ws_connect(url, headers=HEADERS, protocols=["realtime"]) as socket:
        await socket.send_str("hello")
        await socket.send_bytes(b"\0\xff")
        assert socket.protocol == "realtime"
        assert (await socket.receive_str(), await socket.receive_bytes()) == ("HELLO", b"\0\xff")
        closing = await socket.receive()
    assert (closing.data, closing.extra) == (4001, "That is all.")
    assert upstream.last.target == "/v1/realtime?model=scripted"
    assert upstream.last.headers["Authorization"] == HEADERS["Authorization"]


async def test_an_upstreams_refusal_of_an_upgrade_keeps_its_status(proxy, upstream):
    upstream.answer_with(status=401)
    with pytest.raises(aiohttp.WSServerHandshakeError) as refusal:
        await proxy.http.ws_connect(f"{proxy.url}/v1/realtime", headers=HEADERS)
    assert refusal.value.status == 401
