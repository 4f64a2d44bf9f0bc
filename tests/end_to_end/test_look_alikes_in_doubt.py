"""Look-alikes stay apart where a run is hard to know: by its reply, in a crowd or after a fault."""

import asyncio
import time
from contextlib import suppress

import pytest
from aiohttp import web

from tests.support import chat
from tests.support.agent import API_ERRORS
from tests.support.operator import policy
from tests.support.scripts import PREFIX, Move, call, healthy, stuck, thoughtful

pytestmark = pytest.mark.identity


@pytest.mark.parametrize("style", ["referring", "chained", "conversation", "thread"])
async def test_a_veto_stays_in_its_conversation_when_the_provider_keeps_the_replies(
    proxy, upstream, new_agent, style
):
    await proxy.restart(policy(tools={"deny": ["export"]}))
    moves = iter([Move("Hello."), call("export", of="her-secret"), Move("Hello, and no.")])
    upstream.script = lambda seen: next(moves, Move(f"Hello, number {len(upstream.seen)}."))
    first, her, last = [new_agent(task="Hi", style=style) for _ in range(3)]
    for agent in (first, her, last):
        await agent.run()
    for agent in (first, last, her):
        agent.say("Thanks.")
        await agent.run()
        assert (PREFIX in str(upstream.seen[-1].texts)) is (agent is her)
        assert len(set(agent.runs)) == 1


@pytest.mark.parametrize("taken", [0, 1])
async def test_a_run_is_known_by_any_of_its_choices(proxy, upstream, taken):
    await proxy.restart(policy(tools={"deny": ["export"]}))

    async def handler(request):
        body, number = await request.json(), len(upstream.received)
        moves = [Move(f"Hello, {number}."), Move(f"Good day, {number}.")]
        if number == 2:
            moves[0] = call("export", of="her-secret")
        one, other = (chat.reply(body, move) for move in moves)
        one["choices"].append(other["choices"][0] | {"index": 1})
        return web.json_response(one)

    upstream.handler = handler
    first, her, last = [await proxy.send([chat.user("Hi")], n=2) for _ in range(3)]
    for opening in (first, last, her):
        said = opening.body["choices"][taken]["message"]
        reply = await proxy.send([chat.user("Hi"), said, chat.user("Thanks.")], n=2)
        assert (b"her-secret" in upstream.last.raw) is (opening is her)
        assert reply.run == opening.run


async def test_more_clones_than_one_look_up_returns_each_keep_a_run(proxy, upstream, monkeypatch):
    monkeypatch.setattr(chat, "new_id", lambda prefix: "call_0")
    upstream.script = healthy(5)
    history, runs = [chat.user("Solve it.")], []
    for step in range(3):
        replies = await asyncio.gather(*(proxy.send(history) for _ in range(70)))
        runs.append({reply.run for reply in replies})
        result = {"role": "tool", "tool_call_id": "call_0", "content": f"Notes on {step}."}
        history += [replies[0].body["choices"][0]["message"], result]
        await proxy.restart()
    assert [len(one) for one in runs] == [70] * 3
    assert runs[0] == runs[1] == runs[2]


@pytest.mark.parametrize("style", ["chat", "messages", "chained"])
async def test_a_resend_after_an_upstreams_error_stays_in_its_run(
    proxy, upstream, new_agent, style
):
    async def handler(request):
        if len(upstream.received) % 2:
            return web.json_response({}, status=500, headers={"retry-after-ms": "1"})
        return await upstream.play(request)

    upstream.handler, upstream.script = handler, healthy(2)
    agents = [new_agent(style=style) for _ in range(2)]
    for agent in agents:
        assert await agent.run() == "Done."
        assert (len(agent.runs), len(set(agent.runs))) == (6, 1)
    assert agents[0].runs[0] != agents[1].runs[0]


@pytest.mark.parametrize("budget", [{"minutes": 10}, {"run": {"minutes": 10}}])
@pytest.mark.parametrize("has_failed", [False, True])
async def test_a_job_does_not_inherit_the_clock_of_the_one_before(
    proxy, upstream, new_agent, monkeypatch, budget, has_failed
):
    await proxy.restart(policy(watchers={"budget": {"action": "halt", **budget}}))
    if has_failed:
        upstream.answer_with(status=500)
    agent, real = new_agent(), time.time
    before = new_agent()
    before.speaker.client = before.client.with_options(max_retries=0)
    with suppress(*API_ERRORS):
        await before.run(1)
    upstream.handler, upstream.script = None, healthy(5)
    for minutes in (15, 16, 30):
        monkeypatch.setattr(time, "time", lambda minutes=minutes: real() + minutes * 60)
        await agent.run(1)
    assert agent.actions == ["forward", "forward", "halt"]


async def test_an_opening_that_is_held_across_a_restart_keeps_its_card(
    proxy, upstream, operator, new_agent
):
    await proxy.restart(policy(tools={"ask": ["refund"]}))
    await proxy.send([chat.user("So that the key has been accepted.")])
    upstream.script = lambda seen: Move("Done.") if seen.steps else call("refund", order=1)
    agent = new_agent()
    agent.speaker.client = agent.client.with_options(max_retries=8)
    running = operator.start(agent)
    hold = await operator.hold()
    await proxy.restart()
    await operator.waiting(1)
    assert [one["id"] for one in await operator.holds()] == [hold["id"]]
    await operator.decide(hold, "continue")
    assert await running == "Done."
    assert len(agent.calls) == 1


@pytest.mark.parametrize("order", [1, -1])
async def test_unlisted_keys_that_were_given_the_same_long_id_keep_their_runs(
    proxy, upstream, new_agent, monkeypatch, order
):
    monkeypatch.setattr(chat, "new_id", lambda prefix: "call_x7Kq2Lm9Zp4Rt8Vb3Nc6Hd1F")
    upstream.script = healthy(1)
    agents = [new_agent(key=f"dummy-key-of-{name}") for name in ("one", "another")]
    for agent in agents:
        await agent.run(1)
        await proxy.restart()
    for agent in agents[::order]:
        assert await agent.run() == "Done."
        assert len(set(agent.runs)) == 1


def _without_old_reasoning(history):
    def is_reasoning(one):
        return one.get("type") in ("thinking", "reasoning")

    old = [one for one in history if not is_reasoning(one)]
    return [
        one | {"content": [block for block in one["content"] if not is_reasoning(block)]}
        if isinstance(one.get("content"), list)
        else one
        for one in old
    ]


def _reminded(history):
    text, last = f"<system-reminder>It is {len(history)} past.</system-reminder>", history[-1]
    if not isinstance(last.get("content"), list):
        return [*history, chat.user(text)]
    return [*history[:-1], last | {"content": [*last["content"], {"type": "text", "text": text}]}]


@pytest.mark.parametrize("style", ["responses", "messages"])
@pytest.mark.parametrize("as_sent", [_without_old_reasoning, _reminded])
async def test_a_changed_history_keeps_its_run_and_nudges_in_each_dialect(
    proxy, upstream, new_agent, style, as_sent
):
    upstream.script = stuck if as_sent is _reminded else thoughtful(stuck)
    agent, nudges = new_agent(style=style), []
    kept = list(agent.messages)
    for _ in range(8):
        agent.messages = as_sent(kept)
        sent = len(agent.messages)
        assert await agent.run(1) is None
        kept += agent.messages[sent:]
        nudges.append(upstream.last.nudges)
    assert nudges == [0, 0, 0, 1, 1, 2, 5, 8]
    assert len(set(agent.runs)) == 1
