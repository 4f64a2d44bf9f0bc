"""Ways in which other gateways have broken clients, tried on the streams that we put together."""

import asyncio
import json

import pytest

from loopwarden.gateway.reply import writer as outlet
from tests.support import chat
from tests.support.proxy import PATIENCE_S
from tests.support.scripts import PREFIX, Move, call, thoughtful
from tests.support.speakers import DIALECTS
from tests.support.upstream import WIRES, begin_stream

pytestmark = pytest.mark.parametrize("style", DIALECTS)


@pytest.fixture
async def proxy(idle_proxy, upstream):
    upstream.script = thoughtful(lambda seen: call("delete_branch"), "Tidying up.")
    return await idle_proxy.start('policies: {default: {tools: {deny: ["delete_*"]}}}')


@pytest.fixture
def ask(proxy, style):
    target = next(wire.PATH for end, wire in WIRES.items() if style in end)
    history = {"input" if style == "responses" else "messages": [chat.user("Tidy up.")]}
    return lambda **options: proxy.open("POST", target, json=history | {"stream": True}, **options)


async def test_a_joined_stream_is_well_framed(upstream, ask, style, monkeypatch):
    def indented_with_comments(data):
        for line in data.splitlines():
            if line.startswith(b"data: {"):
                parts = json.dumps(json.loads(line[5:]), indent=1).splitlines()
                line = "\n".join(f"data: {part}" for part in parts).encode()
            yield line + b"\n" if line else b"\n: busy\n\n"

    monkeypatch.setattr(outlet, "KEEP_ALIVE_S", 0)
    upstream.split = indented_with_comments
    async with ask(headers={"Accept-Encoding": "gzip"}) as response:
        frames = (await response.text()).strip().split("\n\n")
    assert response.content_type == "text/event-stream"
    assert not {"Content-Length", "Content-Encoding"} & response.headers.keys()
    assert PREFIX in "".join(frames)
    for lines in (
        frame.splitlines() for frame in frames if frame not in (": busy", "data: [DONE]")
    ):
        data = json.loads("".join(line[5:] for line in lines if line.startswith("data:")))
        assert data["choices"] if style == "chat" else lines[0] == f"event: {data['type']}"


async def test_the_sdks_accept_keep_alives_while_a_call_is_held(
    upstream, new_agent, style, monkeypatch
):
    monkeypatch.setattr(outlet, "KEEP_ALIVE_S", 0)
    upstream.script = lambda seen: Move("Reading.", call("read", path="notes").calls)
    upstream.split = lambda data: data.splitlines(keepends=True)
    agent = new_agent(style=style, stream=True)
    await agent.run(1)
    assert (agent.heard[0].text, agent.calls) == ("Reading.", list(upstream.script(None).calls))


async def test_a_client_that_leaves_cancels_the_attempt_after_a_veto(upstream, ask):
    asked_again, cancelled = asyncio.Event(), asyncio.Event()

    async def hang_the_second(request):
        if len(upstream.received) == 1:
            return await upstream.play(request)
        await begin_stream(request)
        asked_again.set()
        try:
            return await asyncio.Future()
        finally:
            cancelled.set()

    upstream.handler = hang_the_second
    async with asyncio.timeout(PATIENCE_S):
        async with ask() as response:
            await asked_again.wait()
            response.close()
        assert await cancelled.wait()
