"""Replicas in processes of their own, which are killed or told to stop."""

import asyncio
import json
from contextlib import AsyncExitStack

import aiohttp
import pytest

from tests.cli.commands import serving
from tests.replicas.fleet import Balancer
from tests.support import chat
from tests.support.agent import Agent
from tests.support.operator import policy
from tests.support.proxy import KEY, eventually, http_session
from tests.support.redis import PASSWORD
from tests.support.scripts import LADDER_NOTES, PREFIX, call, stuck, thoughtful
from tests.support.upstream import begin_stream


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack, tmp_path, upstream, server):
    def serve(name, *arguments):
        (tmp_path / name).mkdir()
        where = {"home": tmp_path / name, "upstream": upstream.url}
        return stack.enter_context(serving(*arguments, **where, LOOPWARDEN_STORE=server.url))

    return serve


async def test_a_replica_that_is_killed_loses_nothing_that_it_acted_on(
    stack, serve, upstream, tmp_path
):
    doomed, other = serve("a"), serve("b")
    urls = [one.base_url.removesuffix("/v1") for one in (doomed, other)]
    http = await stack.enter_async_context(http_session())
    balancer = await Balancer(http, urls[:1]).start(stack)
    chained, whole = agents = [Agent(balancer.url, style=one) for one in ("chained", "chat")]
    whole.say("And quickly.")
    upstream.script = thoughtful(stuck)
    await chained.run(4)
    await whole.run(3)

    async def kill_while_the_model_reads_the_nudge(request):
        assert upstream.last.nudges == 1
        doomed.process.kill()
        doomed.process.wait()
        upstream.handler, balancer.targets = None, urls[1:]
        return await upstream.play(request)

    upstream.handler = kill_while_the_model_reads_the_nudge
    for agent in reversed(agents):
        stack.push_async_callback(agent.client.close)
        assert (await agent.run()).startswith(PREFIX)
        assert (len(agent.calls), upstream.seen[-1].nudges) == (8, LADDER_NOTES)
        assert len(set(filter(None, agent.runs))) == 1
    assert (doomed.process.returncode, upstream.refusals) == (-9, [])
    logs = "".join(path.read_text() for path in tmp_path.glob("?/log"))
    assert "halt" in logs and PASSWORD not in logs + other.banner


async def test_an_opening_that_a_killed_replica_held_is_still_released_once(
    stack, serve, fleet, upstream, tmp_path
):
    rules = policy(tools={"ask": ["refund"]})
    (tmp_path / "rules.yaml").write_text(rules)
    doomed = serve("doomed", "--config", tmp_path / "rules.yaml")
    other, _ = await fleet.start(rules)
    operator, opening = fleet.operator(other), [chat.user("Cancel my order")]
    upstream.script = lambda seen: call("refund", order=len(upstream.seen))
    agent = Agent(doomed.base_url.removesuffix("/v1"), task=opening[0]["content"])
    stack.push_async_callback(agent.client.close)
    operator.start(agent)
    old = await operator.hold()
    doomed.process.kill()
    doomed.process.wait()

    retry = operator.spawn(other.send(opening, headers={"x-stainless-retry-count": "1"}))
    await operator.waiting(1)
    (new,) = [one for one in await operator.holds() if one["run"] != old["run"]]
    await operator.decide(old, "continue")
    await operator.decide(new, "continue")
    (released,) = (await retry).body["choices"][0]["message"]["tool_calls"]
    assert json.loads(released["function"]["arguments"]) == {"order": 2}


@pytest.mark.parametrize(("drain", "finishes"), [(600, True), (1, False)])
async def test_a_stream_has_the_drain_time_to_finish(stack, serve, upstream, drain, finishes):
    replica, may_end = serve("a", "--drain", drain), asyncio.Event()

    async def slow(request):
        response = await begin_stream(request)
        await response.write(b": thinking\n\n")
        await may_end.wait()
        await response.write(b"data: [DONE]\n\n")
        return response

    async def is_draining():
        async with http.get(f"{replica.admin_url}/readyz") as reply:
            return reply.status == 503

    upstream.handler, http = slow, await stack.enter_async_context(http_session())
    body = {"model": "scripted", "messages": [chat.user("Hello.")], "stream": True}
    url, headers = f"{replica.base_url}/chat/completions", {"Authorization": f"Bearer {KEY}"}
    async with http.post(url, json=body, headers=headers) as reply:
        replica.process.terminate()
        if finishes:
            await eventually(is_draining)
            may_end.set()
            assert (await reply.read()).endswith(b"[DONE]\n\n")
        else:
            with pytest.raises(aiohttp.ClientPayloadError):
                await reply.read()
    assert await asyncio.to_thread(replica.process.wait, 20) == 0
