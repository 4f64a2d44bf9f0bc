"""What the upstream answers is what the client gets, broken replies included."""

import asyncio
import gzip
from itertools import pairwise

import aiohttp
import openai
import pytest
from aiohttp import web

from tests.support import chat
from tests.support.proxy import PATIENCE_S, eventually
from tests.support.scripts import Move, heeds_a_nudge, stuck
from tests.support.upstream import begin_stream

HELLO = [chat.user("Hello.")]
STREAMED = {"model": "scripted", "messages": HELLO, "stream": True}
EVENTS = list(chat.events({}, Move("Hi")))


def pause_after(upstream, events, content_type="text/event-stream"):
    """The upstream sends `events` and then waits. Returns the events `release` and `cancelled`."""
    release, cancelled = asyncio.Event(), asyncio.Event()

    async def handler(request):
        response = web.StreamResponse(headers={"Content-Type": content_type})
        await response.prepare(request)
        await response.write(b"".join(events))
        try:
            await release.wait()
        except asyncio.CancelledError:
            cancelled.set()
            raise
        await response.write(b"".join(EVENTS[len(events) :]))
        return response

    upstream.handler = handler
    return release, cancelled


@pytest.mark.parametrize("content_type", ["text/event-stream; charset=utf-8", "text/plain"])
async def test_a_stream_is_not_held_back(proxy, upstream, content_type):
    release, _ = pause_after(upstream, EVENTS[:1], content_type)
    async with proxy.open(json=STREAMED) as response:
        assert await response.content.readexactly(len(EVENTS[0])) == EVENTS[0]
        assert await proxy.metric("open_streams") == 1
        release.set()
        assert await response.content.read() == b"".join(EVENTS[1:])


async def test_comments_and_very_long_lines_pass_unchanged(proxy, upstream):
    raw = b": keep-alive\r\n\r\ndata: " + b"x" * 700_000 + b"\n\n" + b"".join(EVENTS)
    upstream.answer_with(body=raw, content_type="text/event-stream")
    assert (await proxy.send(HELLO, stream=True)).raw == raw


@pytest.mark.parametrize("target", [chat.PATH, "/v1/embeddings"])
async def test_a_compressed_reply_arrives_with_true_headers(proxy, upstream, target):
    headers = {"Content-Encoding": "gzip", "X-Long": "x" * 20_000}
    upstream.answer_with(body=gzip.compress(b"{}" * 999), headers=headers)
    reply = await proxy.send(HELLO, target=target)
    assert (reply.raw, reply.headers["X-Long"]) == (b"{}" * 999, headers["X-Long"])
    assert ("Content-Length" in reply.headers) != ("Transfer-Encoding" in reply.headers)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("status", "kind"), [(400, "4xx"), (429, "429"), (503, "5xx")])
async def test_an_upstreams_error_arrives_unchanged(proxy, upstream, status, kind, stream):
    raw = b'{ "error": {"message": "Not now."} }'
    upstream.answer_with(status=status, body=raw, headers={"Retry-After": "7"})
    reply = await proxy.send(HELLO, stream=stream)
    assert (reply.status, reply.raw, reply.headers["Retry-After"]) == (status, raw, "7")
    assert await proxy.metric("upstream_errors_total", kind=f"status_{kind}") == 1


async def test_the_sdks_own_retries_do_not_hasten_a_halt(proxy, upstream, new_agent):
    upstream.script = stuck
    undisturbed = new_agent(task="Another task.")
    await undisturbed.run()
    upstream.received.clear()

    async def fail_each_first_try(request):
        if request.headers["x-stainless-retry-count"] == "0":
            return web.Response(status=500, headers={"retry-after-ms": "1"})
        return await upstream.play(request)

    upstream.handler = fail_each_first_try
    agent = new_agent()
    await agent.run()
    assert agent.actions[::2] == undisturbed.actions
    for failed, retried in pairwise(upstream.received):
        if failed.headers["x-stainless-retry-count"] == "0":
            assert retried.raw == failed.raw


async def test_a_redirect_is_not_followed(proxy, upstream):
    upstream.answer_with(status=307, headers={"Location": "/elsewhere"})
    reply = await proxy.send(HELLO)
    assert (reply.status, reply.headers["Location"]) == (307, "/elsewhere")
    assert len(upstream.received) == 1


async def test_one_clients_cookie_is_not_sent_for_another(proxy, upstream):
    # By name, because aiohttp keeps no cookies from an IP address anyway.
    await proxy.restart(upstream=f"http://localhost:{upstream.port}/v1")
    upstream.answer_with(headers={"Set-Cookie": "session=first"})
    assert (await proxy.send(HELLO)).headers["Set-Cookie"] == "session=first"
    await proxy.send(HELLO, key="another-dummy-key")
    assert "Cookie" not in upstream.last.headers


@pytest.mark.parametrize("target", [chat.PATH, "/v1/completions"])
@pytest.mark.parametrize("stream", [False, True])
async def test_a_client_that_leaves_cancels_its_upstream_request(proxy, upstream, stream, target):
    kind = "text/event-stream" if stream else "application/json"
    _, cancelled = pause_after(upstream, EVENTS[:1], kind)
    asking = asyncio.create_task(proxy.send(HELLO, stream=stream, target=target))

    async def has_arrived():
        return await proxy.metric("upstream_first_byte_seconds_count")

    await eventually(has_arrived)
    asking.cancel()
    await asyncio.wait_for(cancelled.wait(), PATIENCE_S)
    assert await proxy.metric("open_streams") == 0


async def test_a_stream_that_breaks_never_looks_complete(proxy, upstream, new_agent):
    async def handler(request):
        response = await begin_stream(request)
        await response.write(EVENTS[0])
        request.transport.close()
        return response

    upstream.handler = handler
    with pytest.raises(aiohttp.ClientPayloadError):
        await proxy.send(HELLO, stream=True)
    with pytest.raises(Exception, match=r"incomplete chunked read|Connection error") as raised:
        await new_agent(stream=True).run()
    assert not isinstance(raised.value, openai.APIStatusError)
    assert await proxy.metric("upstream_errors_total", kind="broken_reply") == 2


def answer_raw(upstream, raw):
    async def handler(request):
        request.transport.write(raw)
        request.transport.close()
        return web.Response()

    upstream.handler = handler


async def test_a_stream_framed_only_by_its_connection_must_reach_its_ending(proxy, upstream):
    head = b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n"
    answer_raw(upstream, head + b"".join(EVENTS))
    assert (await proxy.send(HELLO, stream=True)).raw == b"".join(EVENTS)
    answer_raw(upstream, head + EVENTS[0])
    with pytest.raises(aiohttp.ClientPayloadError):
        await proxy.send(HELLO, stream=True)


@pytest.mark.parametrize(
    "raw", [b"", b"not HTTP\r\n\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"]
)
async def test_a_whole_reply_that_breaks_is_a_clear_error(proxy, upstream, raw):
    answer_raw(upstream, raw)
    reply = await proxy.send(HELLO)
    assert reply.status == 502
    assert "broke off" in reply.body["error"]["message"]


async def test_a_long_answer_after_a_nudge_ends_the_stall(proxy, upstream, new_agent):
    upstream.script = heeds_a_nudge(then=lambda seen: Move("A full report. " * 2_000))
    await new_agent().run()
    assert await proxy.metric("stall_endings_total") == 1


@pytest.mark.parametrize(("events", "endings"), [(EVENTS, 1), (EVENTS[:2], 0)])
async def test_a_client_that_hangs_up_ends_its_stall_only_if_the_answer_was_whole(
    proxy, upstream, events, endings
):
    upstream.script = stuck
    nudged_at, _ = await proxy.loop_until_nudged()
    history = chat.loop(nudged_at, task="Another task.")
    _, cancelled = pause_after(upstream, events)
    async with proxy.open(json=STREAMED | {"messages": history}) as response:
        await response.content.readexactly(len(b"".join(events)))
    await asyncio.wait_for(cancelled.wait(), PATIENCE_S)
    assert await proxy.metric("stall_endings_total") == endings


async def test_stopping_lets_an_open_stream_finish(proxy, upstream):
    release, _ = pause_after(upstream, EVENTS[:1])
    async with proxy.open(json=STREAMED) as response:
        stopping = asyncio.create_task(proxy.stop())

        async def is_draining():
            return (await proxy.admin("/readyz")).status == 503

        await eventually(is_draining)
        release.set()
        assert await response.read() == b"".join(EVENTS)
    await stopping


async def test_stopping_does_not_wait_for_ever(proxy, upstream):
    await proxy.restart(drain_s=0.1)
    pause_after(upstream, EVENTS[:1])
    async with proxy.open(json=STREAMED) as response:
        await asyncio.wait_for(proxy.stop(), PATIENCE_S)
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()
