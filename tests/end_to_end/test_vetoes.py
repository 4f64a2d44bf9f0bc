"""Calls that are refused before the client sees them."""

import asyncio
import json

import pytest
from aiohttp import web

from tests.support import chat, messages, responses
from tests.support.agent import API_ERRORS, FORBIDDEN
from tests.support.scripts import PREFIX, Call, Move, answers, call, healthy, stuck, thoughtful
from tests.support.speakers import DIALECTS
from tests.support.upstream import begin_stream, every

DENY = 'policies: {default: {tools: {deny: ["delete_*"]}}}'
WIRES = {"chat": chat, "responses": responses, "messages": messages}
dialects = pytest.mark.parametrize("style", DIALECTS)


@pytest.fixture
async def proxy(idle_proxy):
    return await idle_proxy.start(DENY)


def insists(seen):
    return call("delete_branch", name="main")


def relents(then):
    return lambda seen: then(seen) if seen.nudges else insists(seen)


def opening(style, **fields):
    history = "input" if style == "responses" else "messages"
    return {"model": "scripted", history: [chat.user("Tidy up.")], **fields}


@pytest.mark.parametrize("text", ["", "Tidying up…"], ids=["silent", "talking"])
async def test_a_model_that_insists_is_halted_and_a_person_can_resume(proxy, upstream, agent, text):
    upstream.script = thoughtful(insists, text)
    answer = await agent.run()
    assert agent.calls == []
    assert PREFIX in answer and "delete_branch" in answer
    assert agent.dialect != "chat" or answer.splitlines()[-1].startswith(PREFIX)
    assert len(upstream.seen) == 4
    assert agent.heard[0].output_tokens == 4 * 7
    assert await proxy.metric("interventions_total", action="veto", watcher="tools") == 4

    agent.say("Leave the branch, and read the handbook.")
    upstream.script = thoughtful(healthy(7))
    assert await agent.run() == "Done."
    assert upstream.seen[-1].nudges == 4
    assert not upstream.saw_an_id_of_ours


async def test_prompting_again_after_that_halt_gets_a_403(upstream, agent):
    upstream.script = thoughtful(insists, "Tidying up.")
    await agent.run()
    agent.say("You did not use a tool in your previous response! Please retry.")
    with pytest.raises(FORBIDDEN, match="delete_branch"):
        await agent.run()
    assert len(upstream.seen) == 4


@dialects
@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"], ids=["lf", "crlf", "cr"])
@pytest.mark.parametrize("size", [1, 7, 211, 1 << 20])
async def test_no_split_of_a_stream_lets_a_denied_call_through(
    proxy, upstream, style, size, newline
):
    await proxy.restart('policies: {default: {veto_retries: 1, tools: {deny: ["delete_*"]}}}')
    upstream.script = lambda seen: Move("Ünï", (Call("delete_branch", {"name": "§§"}),))
    upstream.split = lambda data: every(size)(data.replace(b"\n", newline))
    reply = await proxy.request("POST", WIRES[style].PATH, json=opening(style, stream=True))
    assert PREFIX.encode() in reply.raw
    assert reply.raw.count(b"delete_branch") == reply.raw.count(PREFIX.encode())
    assert b"u00a7" not in reply.raw and "§".encode() not in reply.raw
    assert len(upstream.seen) == 2


async def test_a_name_that_arrives_in_pieces_is_checked_whole(upstream, new_agent):
    def in_pieces(data):
        more = b'"function": {"arguments": "{'
        data = data.replace(b'"delete_branch"', b'"del"')
        return [data.replace(more, b'"function": {"name": "ete_branch", "arguments": "{')]

    upstream.script, upstream.split = insists, in_pieces
    assert "delete_branch" in await new_agent(stream=True).run(1)


@pytest.mark.parametrize("restarts", [False, True], ids=["warm", "restarted"])
async def test_the_hidden_exchange_is_put_back(proxy, upstream, agent, restarts):
    upstream.script = thoughtful(relents(healthy(4)), "On it.")
    await agent.run(1)
    assert agent.heard[0].output_tokens == 2 * 7
    if restarts:
        await proxy.restart()
    assert await agent.run() == "Done."
    assert [one.tool for one in agent.calls] == ["read"] * 3
    assert [seen.nudges for seen in upstream.seen] == [0, 1, 1, 1, 1]
    assert len(set(agent.runs)) == 1
    assert await proxy.metric("tokens_total", kind="output") == (3 if restarts else 5) * 7


@dialects
async def test_text_that_was_shown_is_not_sent_twice(upstream, agent):
    def script(seen):
        return healthy(3)(seen) if seen.nudges else Move("Out it goes.", insists(seen).calls)

    upstream.script = script
    assert await agent.run() == "Done."
    assert upstream.last.raw.count(b"Out it goes.") == 1


async def test_a_veto_and_a_nudge_can_share_a_step(upstream, agent):
    def script(seen):
        return [stuck, insists, healthy(9)][seen.nudges](seen)

    upstream.script = thoughtful(script, "Next.")
    assert await agent.run() == "Done."
    assert "delete_branch" not in [one.tool for one in agent.calls]


async def test_one_denied_call_stops_those_beside_it(upstream, agent):
    both = Move(calls=(Call("read", {"path": "a"}), *insists(None).calls))
    upstream.script = lambda seen: answers(seen) if seen.nudges else both
    assert await agent.run() == "Done."
    assert agent.calls == []
    bystander, denied = upstream.seen[-1].texts[-2:]
    assert "another in the same reply" in bystander and "not allowed" in denied


@dialects
async def test_text_streams_while_the_model_is_still_writing(proxy, upstream, style):
    wire, arrived = WIRES[style], asyncio.Event()

    async def dawdle(request):
        body, response = await request.json(), await begin_stream(request)
        reply = wire.answer(body, lambda seen: Move("§", (Call("lookup"),)), {})
        for event in wire.stream(body, reply):
            if b"lookup" in event:
                await arrived.wait()
            await response.write(event)
        return response

    upstream.handler = dawdle
    async with proxy.open("POST", wire.PATH, json=opening(style, stream=True)) as response:
        async for line in response.content:
            if "§".encode() in line or b"u00a7" in line:
                break
        arrived.set()
        assert b"lookup" in await response.read()


@dialects
async def test_a_reply_that_is_not_vetoed_arrives_byte_for_byte(proxy, upstream, style, stream):
    wire, body = WIRES[style], opening(style, stream=stream)
    reply = wire.answer(body, thoughtful(healthy(1), "Reading."), {})
    raw = json.dumps(reply, indent=2).encode()
    if stream:
        raw = b": waiting\n\n" + b": still here\n\n".join(wire.stream(body, reply))
    upstream.answer_with(
        body=raw, content_type="text/event-stream" if stream else "application/json"
    )
    assert (await proxy.request("POST", wire.PATH, json=body)).raw == raw


@pytest.mark.parametrize("style", ["responses", "messages"])
async def test_a_chain_can_go_on_from_the_id_that_a_stream_began_with(proxy, upstream, style):
    upstream.script, target = relents(answers), WIRES[style].PATH
    kept = {"thread": {"type": "create"}} if style == "messages" else {}
    reply = await proxy.request("POST", target, json=opening(style, stream=True, **kept))
    first = json.loads(reply.raw.splitlines()[1].removeprefix(b"data:"))
    if style == "responses":
        link = {"previous_response_id": first["response"]["id"]}
    else:
        link = {"thread": {"type": "continue", "previous_message_id": first["message"]["id"]}}
    assert (await proxy.request("POST", target, json=opening(style, **link))).status == 200
    assert upstream.seen[-1].steps == 2


async def test_after_status_200_a_403_is_an_error_event_and_then_a_403(upstream, new_agent, style):
    upstream.script = insists
    agent = new_agent(style=style, stream=True)
    agent.offer(required=True, delete_branch={})
    with pytest.raises(API_ERRORS, match="delete_branch"):
        await agent.run()
    with pytest.raises(FORBIDDEN, match="delete_branch"):
        await agent.run()
    assert len(upstream.seen) == 4
    agent.say("Leave the branch, and sum up.")
    upstream.script = answers
    assert await agent.run() == "Done."


@dialects
async def test_an_upstreams_error_after_a_veto_reaches_the_client(upstream, agent):
    async def refuse_the_second(request):
        if len(upstream.received) == 1:
            return await upstream.play(request)
        return web.json_response({"error": {"message": "The context is full."}}, status=400)

    upstream.script, upstream.handler = insists, refuse_the_second
    with pytest.raises(API_ERRORS, match="The context is full"):
        await agent.run()


async def test_a_request_that_fails_after_a_veto_can_be_sent_again(upstream, new_agent, style):
    async def fail_once(request):
        if len(upstream.seen) == 2 and upstream.handler:
            upstream.handler = None
            return web.json_response({}, status=503, headers={"retry-after-ms": "1"})
        return await upstream.play(request)

    def script(seen):
        return healthy(4)(seen) if seen.nudges or not seen.steps else insists(seen)

    upstream.script, upstream.handler = thoughtful(script), fail_once
    assert await new_agent(style=style).run() == "Done."
    assert upstream.seen[-1].nudges == 1


async def test_strict_refuses_the_third_identical_call_before_it_runs(proxy, upstream, agent):
    await proxy.restart("policies: {default: {extends: strict}}")
    upstream.script = thoughtful(stuck)
    assert PREFIX in await agent.run()
    assert len(agent.calls) == 2
    assert await proxy.metric("interventions_total", action="veto", watcher="repeat") == 4


@dialects
async def test_in_shadow_a_veto_is_only_recorded(proxy, upstream, agent):
    await proxy.restart(shadow=True)
    upstream.script = insists
    await agent.run(2)
    assert [one.tool for one in agent.calls] == ["delete_branch"] * 2
    assert [one.raw for one in upstream.received] == agent.sent
    assert await proxy.metric("interventions_total", action="veto", mode="shadow") == 2
