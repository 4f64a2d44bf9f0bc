"""Clients and upstreams that misbehave. Each frees what it held, and others are served."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from loopwarden import service
from loopwarden.config.memory import Shares
from loopwarden.config.settings import Settings
from loopwarden.gateway.inbound import body as intake
from tests.support import chat, histories
from tests.support.operator import policy
from tests.support.proxy import KEY, PATIENCE_S, eventually
from tests.support.speakers import DIALECTS
from tests.support.upstream import begin_stream

HELLO = [chat.user("Hello.")]
STREAMED = json.dumps({"messages": HELLO, "stream": True}).encode()
relayed_and_checked = pytest.mark.parametrize(
    "config", [None, policy(tools={"deny": ["delete_*"]})], ids=["relayed", "checked"]
)


@asynccontextmanager
async def posting(proxy, begun, length):
    """A request of which only `begun` has been sent."""
    reader, writer = await asyncio.open_connection("127.0.0.1", proxy.service.url.port)
    head = f"POST {chat.PATH} HTTP/1.1\r\nHost: proxy\r\nAuthorization: Bearer {KEY}\r\n"
    writer.write(f"{head}Content-Length: {length}\r\n\r\n".encode() + begun)
    try:
        async with asyncio.timeout(PATIENCE_S):
            yield reader, writer
    finally:
        writer.transport.abort()


async def comes_to_answer(proxy, status, messages=HELLO):
    async def check():
        return (await proxy.send(messages)).status == status

    await eventually(check)


async def test_an_upload_that_never_ends_is_timed_out(proxy, upstream, monkeypatch):
    monkeypatch.setattr(intake, "UPLOAD_S", 0.2)
    monkeypatch.setattr(intake, "MOST_OPEN_REQUESTS", 1)
    async with posting(proxy, b"{", 1 << 20) as (reader, writer):
        answer = asyncio.create_task(reader.readuntil(b"seconds."))
        while not answer.done():
            writer.write(b" ")
            await asyncio.sleep(0.01)
        assert answer.result().startswith(b"HTTP/1.1 408")
        assert (await proxy.send(HELLO)).status == 200
    assert len(upstream.received) == 1


async def test_bytes_in_flight_are_limited_and_given_back(idle_proxy, monkeypatch):
    monkeypatch.setattr(Settings, "shares", Shares(1 << 20, 100_000, 100_000))
    proxy = await idle_proxy.start()
    large = [chat.user("word " * 12_000)]
    async with posting(proxy, b" " * 60_000, 70_000):
        await comes_to_answer(proxy, 503, large)
        assert (await proxy.send(HELLO)).status == 200
    await comes_to_answer(proxy, 200, large)


@relayed_and_checked
async def test_a_client_that_never_reads_holds_the_model_back_and_is_dropped(
    idle_proxy, upstream, monkeypatch, config
):
    assert hasattr(socket, "TCP_USER_TIMEOUT"), "this limit needs Linux"
    monkeypatch.setattr(service, "UNREAD_S", 0.5)
    proxy, sent, ended = await idle_proxy.start(config), 0, asyncio.Event()

    async def endless(request):
        nonlocal sent
        response = await begin_stream(request)
        try:
            while True:
                await response.write(b": " + b"x" * 65_536 + b"\n\n")
                sent += 65_536
        finally:
            ended.set()

    upstream.handler = endless
    async with posting(proxy, STREAMED, len(STREAMED)):
        await ended.wait()
    assert sent < 48 << 20, "more was sent than the sockets' buffers hold"
    assert await proxy.metric("open_streams") == 0


@relayed_and_checked
async def test_a_client_may_leave_after_any_byte(idle_proxy, upstream, monkeypatch, caplog, config):
    proxy = await idle_proxy.start(config)
    for cut in range(len(STREAMED) + 1):
        async with posting(proxy, STREAMED[:cut], len(STREAMED)):
            await asyncio.sleep(0.001)
    for cut in range(1, 1_200, 40):
        async with posting(proxy, STREAMED, len(STREAMED)) as (reader, _):
            await reader.readexactly(cut)
    monkeypatch.setattr(intake, "MOST_OPEN_REQUESTS", 1)
    await comes_to_answer(proxy, 200)
    assert await proxy.metric("open_streams") == 0
    assert "loopwarden/gateway" not in caplog.text, "a traceback of ours was logged"


@relayed_and_checked
@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    "garbage",
    [
        b"",
        b"\x00\xff not HTTP\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nX: " + b"x" * 200_000,
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nnot a size\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 5\r\n\r\nplain",
    ],
    ids=["reset", "not HTTP", "endless header", "bad chunk", "not gzip"],
)
async def test_garbage_from_an_upstream_is_a_clear_error(
    idle_proxy, upstream, config, dialect, garbage
):
    async def babbles(request):
        request.transport.write(garbage)
        request.transport.close() if garbage else request.transport.abort()
        return web.Response()

    proxy, upstream.handler = await idle_proxy.start(config), babbles
    body = histories.request(dialect, HELLO)
    reply = await proxy.request("POST", histories.WIRES[dialect].PATH, json=body)
    assert reply.status == 502 and "broke off its reply" in reply.body["error"]["message"]
    upstream.handler = None
    assert (await proxy.send(HELLO)).status == 200


async def test_a_stream_that_drips_delays_nobody_else(proxy, upstream):
    go_on = asyncio.Event()

    async def drips(request):
        if not upstream.last.body.get("stream"):
            return await upstream.play(request)
        response = await begin_stream(request)
        await response.write(b"da")
        await go_on.wait()
        for byte in b"ta: [DONE]\n\n":
            await response.write(bytes([byte]))
            await asyncio.sleep(0.001)
        return response

    upstream.handler = drips
    async with proxy.open(data=STREAMED) as slow:
        assert await slow.content.readexactly(2) == b"da"
        assert (await proxy.send([chat.user("Meanwhile.")])).status == 200
        go_on.set()
        assert await slow.content.read() == b"ta: [DONE]\n\n"
