"""A real `serve`: signals, a full disk, a damaged ledger, and its memory under a bomb."""

import asyncio
import io
import json
import resource
import signal
import zlib
from contextlib import asynccontextmanager
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import psutil
import pytest
from yarl import URL

from loopwarden.config.settings import Settings
from loopwarden.gateway.inbound.body import MOST_OPEN_REQUESTS
from loopwarden.gateway.upstream.client import LARGEST_HEADER
from tests.cli.commands import serving
from tests.support import chat
from tests.support.operator import policy
from tests.support.proxy import ADMIN_TOKEN, KEY, PATIENCE_S, eventually
from tests.support.upstream import begin_stream

HELLO = [chat.user("Hello.")]


@pytest.fixture
def serve(idle_proxy, upstream, tmp_path):
    """Starts a process, and points the `Proxy` client at it."""

    @asynccontextmanager
    async def serve(config="{}"):
        idle_proxy.config.write_text(config)
        arguments = ("--config", idle_proxy.config, "--store", idle_proxy.store)
        token = {"LOOPWARDEN_ADMIN_TOKEN": ADMIN_TOKEN}
        with serving(*arguments, home=tmp_path, upstream=upstream.url, **token) as server:
            url, admin_url = URL(server.base_url).origin(), URL(server.admin_url)
            idle_proxy.service = SimpleNamespace(url=url, admin_url=admin_url)
            yield idle_proxy, server.process

    return serve


async def store_is(proxy, up):
    async def check():
        return await proxy.metric("store_up") == up

    await eventually(check)


async def test_sigterm_drains_a_stream_and_keeps_a_hold(serve, upstream):
    go_on, config = asyncio.Event(), policy(breakpoints={"on_error": True})

    async def slow(request):
        response = await begin_stream(request)
        await response.write(b": first\n\n")
        await go_on.wait()
        await response.write(b"data: [DONE]\n\n")
        return response

    async with serve(config) as (proxy, process):
        await proxy.send(HELLO)  # An unlisted key gets holds once an upstream has accepted it.
        upstream.handler = slow
        held = asyncio.create_task(proxy.send(chat.loop(1)))
        hold = await proxy.next_hold()
        async with proxy.open(json={"messages": HELLO, "stream": True}) as stream:
            process.send_signal(signal.SIGTERM)
            assert ((await held).status, (await held).headers["x-should-retry"]) == (503, "true")
            with pytest.raises(aiohttp.ClientConnectionError):
                await proxy.send(HELLO)
            go_on.set()
            assert await stream.read() == b": first\n\ndata: [DONE]\n\n"
        assert await asyncio.to_thread(process.wait, PATIENCE_S) == 0
    upstream.handler = None
    async with serve(config) as (proxy, _):
        assert (await proxy.api(f"holds/{hold['id']}", {"decision": "continue"})).status == 200
        assert (await proxy.send(chat.loop(1))).status == 200


async def test_after_sigkill_every_nudge_that_was_sent_is_put_back(serve, upstream):
    def sent():
        return {one.messages[0]["content"]: one for one in upstream.received if one.nudges}

    async def kills(request):
        if len(sent()) == 8:
            process.kill()
        return await upstream.play(request)

    async with serve() as (proxy, process):
        await proxy.send(HELLO)  # An unlisted key is stored once an upstream has accepted it.
        upstream.handler = kills
        runs = [proxy.send_each(chat.loop(4, f"Ship {number}.")) for number in range(16)]
        await asyncio.gather(*runs, return_exceptions=True)
        assert process.wait(PATIENCE_S) == -signal.SIGKILL
    upstream.handler = None
    async with serve() as (proxy, _):
        for task, before in sent().items():
            # A step that is not stuck, so that no nudge is made anew.
            history = chat.loop(len(before.messages) // 2, task) + chat.step("new", "read", "Fine.")
            assert (await proxy.send(history)).action == "forward"
            assert upstream.last.messages[:-2] == before.messages


async def test_a_full_disk_stops_no_traffic_and_loses_nothing(serve, upstream, tmp_path):
    async with serve() as (proxy, process):
        nudged_at, nudged = await proxy.loop_until_nudged()
        limits = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
        # The ledger's files are past this size, and the log is not.
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (16_384, limits[1]))
        other = await proxy.send(HELLO)
        await store_is(proxy, up=False)
        assert (await proxy.send(chat.loop(nudged_at + 1))).status == 200
        assert upstream.last.nudges == 1
        halted = await proxy.send(chat.loop(12, "Another."))
        assert halted.action == "halt"
        assert f"store is failing ({proxy.store}: disk" in (tmp_path / "log").read_text()
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)
        await store_is(proxy, up=True)
        process.kill()
    async with serve() as (proxy, _):
        runs = (await proxy.api("runs")).body["runs"]
        assert {run["id"] for run in runs} == {nudged.run, other.run, halted.run}


@pytest.mark.parametrize("kept", [0, 100, 4_096], ids=["all", "after the header", "the tables"])
async def test_a_damaged_ledger_is_named_and_stops_no_traffic(proxy, caplog, kept):
    await proxy.send_each(chat.loop(5))
    await proxy.stop()
    whole = proxy.store.read_bytes()
    proxy.store.write_bytes(whole[:kept].ljust(len(whole), b"\xa5"))
    await proxy.start()
    replies = await proxy.send_each(chat.loop(12))
    assert {reply.status for reply in replies} == {200} and replies[-1].action == "halt"
    assert f"store is failing ({proxy.store}: " in caplog.text
    assert (await proxy.api("runs")).status == 503


async def test_a_compression_bomb_costs_no_more_than_the_largest_body(serve, upstream):
    packer = zlib.compressobj(wbits=31)
    start = packer.compress(json.dumps({"messages": HELLO}).encode()) + packer.flush(
        zlib.Z_FULL_FLUSH
    )
    megabyte = packer.compress(b" " * (1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
    bomb = io.BytesIO(start + megabyte * 1_024)
    async with serve() as (proxy, process):
        before = psutil.Process(process.pid).memory_info().rss
        reply = await proxy.request(data=bomb, headers={"Content-Encoding": "gzip"})
        assert (reply.status, upstream.received) == (413, [])
        assert (await proxy.send(HELLO)).status == 200
        assert peak_memory(process) - before < 1.5 * Settings().shares.largest_body


async def test_a_malformed_head_is_refused_and_its_key_is_not_logged(serve, tmp_path):
    heads = [
        f"POST {chat.PATH} HTTP/1.1\r\nAuthorization: Bearer {KEY}\0",
        f"POST {chat.PATH} HTTP/1.1\r\nAuthorization Bearer {KEY}",
        f"POST {chat.PATH} HTTP/1.1\r\nX-Api-Key: {KEY}{' x' * LARGEST_HEADER}",
        f"POST {chat.PATH}?key={KEY} HTTP/9",
    ]
    async with serve() as (proxy, _):
        for head, url in product(heads, (proxy.service.url, proxy.service.admin_url)):
            reader, writer = await asyncio.open_connection(url.host, url.port)
            writer.write(f"{head}\r\nHost: localhost\r\n\r\n".encode())
            assert b" 400 " in await reader.readline()
            writer.close()
    assert KEY not in (tmp_path / "log").read_text()


async def test_serve_asks_for_enough_open_files(serve):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, hard))
    try:
        async with serve() as (_, process):
            allowed = resource.prlimit(process.pid, resource.RLIMIT_NOFILE)[0]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert allowed >= min(hard, 2 * MOST_OPEN_REQUESTS)


def peak_memory(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) << 10
