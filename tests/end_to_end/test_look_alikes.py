"""Agents that open alike are kept apart, and one conversation stays one run."""

import asyncio
from itertools import count

import pytest

from tests.support import chat
from tests.support.operator import policy
from tests.support.proxy import eventually
from tests.support.scripts import PREFIX, Move, call, healthy, stuck

pytestmark = pytest.mark.identity

dialects = pytest.mark.parametrize("style", ["chat", "responses", "messages"])
streams = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
SYSTEM = {"responses": "instructions", "messages": "system"}


@pytest.fixture
async def refunds(proxy, upstream):
    """Each first reply asks for another refund, which needs approval."""
    await proxy.restart(policy(tools={"ask": ["refund"]}))
    await proxy.send([chat.user("So that the key has been accepted.")])
    upstream.seen.clear()
    orders = count(1)
    upstream.script = lambda seen: (
        Move("Done.") if seen.steps else call("refund", order=next(orders))
    )


def customer(new_agent, style, name, **options):
    if style in SYSTEM:
        return new_agent(task="Cancel my order", style=style, **{SYSTEM[style]: name}, **options)
    return new_agent(task="Cancel my order", user=name, **options)


@dialects
@pytest.mark.parametrize("names", ["abc", "aaa"], ids=["other settings", "the same bytes"])
async def test_one_approval_releases_one_refund(
    refunds, upstream, operator, new_agent, style, names
):
    agents = [customer(new_agent, style, name) for name in names]
    running = [operator.start(agent) for agent in agents]
    await operator.waiting(3)
    holds = await operator.holds()
    assert len(upstream.seen) == len({hold["run"] for hold in holds}) == 3

    await operator.decide(holds[0], "continue")
    await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
    late = customer(new_agent, style, names[0])
    operator.start(late)
    await operator.waiting(3)
    assert sum(len(agent.calls) for agent in (*agents, late)) == 1


@dialects
@streams
async def test_a_request_that_times_out_in_a_hold_joins_it_when_the_sdk_retries(
    refunds, upstream, operator, new_agent, style, stream
):
    agent = new_agent(style=style, stream=stream)
    agent.speaker.client = agent.client.with_options(timeout=0.5, max_retries=8)
    running = operator.spawn(_with_retries_of_a_stream(agent))

    async def has_retried():
        return len(agent.sent) > 1

    await eventually(has_retried)
    await operator.waiting(1)
    (hold,) = await operator.holds()
    await operator.decide(hold, "continue")
    assert await running == "Done."
    assert [one.arguments for one in agent.calls] == [{"order": 1}]
    assert len(set(agent.runs)) == 1


async def _with_retries_of_a_stream(agent):
    """An SDK retries until it has a reply's headers. After that, its caller has to."""
    while True:
        try:
            return await agent.run()
        except Exception as error:
            if "timeout" not in type(error).__name__.lower():
                raise


async def test_an_approved_reply_is_released_once(proxy, upstream, operator):
    await proxy.restart(policy(tools={"ask": ["refund"]}))
    await proxy.send(chat.loop(0))
    upstream.script = lambda seen: call("refund", order=1)
    tries = [operator.spawn(proxy.send(chat.loop(1)))]
    await operator.waiting(1)
    tries.append(operator.spawn(proxy.send(chat.loop(1))))
    await operator.waiting(2)
    (first,) = await operator.holds()
    await operator.decide(first, "continue")
    done, _ = await asyncio.wait(tries, return_when=asyncio.FIRST_COMPLETED)
    assert (await operator.hold())["id"] != first["id"]
    assert len(done) == sum(one.done() for one in tries) == 1


@dialects
@streams
async def test_a_veto_stays_in_its_own_conversation(proxy, upstream, new_agent, style, stream):
    await proxy.restart(policy(tools={"deny": ["export"]}))
    moves = iter([call("export", of="her-secret"), Move("Hello, and no.")])
    upstream.script = lambda seen: next(moves, Move(f"Hello, number {len(upstream.seen)}."))
    her, *others = [new_agent(task="Hi", style=style, stream=stream) for _ in range(5)]
    for agent in (her, *others):
        await agent.run()
    for agent in (*others, her):
        agent.say("Thanks.")
        await agent.run()
        assert (upstream.last.raw == agent.sent[-1]) is (agent is not her)
        assert len(set(agent.runs)) == 1
    assert b"her-secret" in upstream.last.raw


@pytest.mark.parametrize("restart", [False, True])
async def test_fifty_samples_each_have_their_own_budget(proxy, upstream, restart):
    await proxy.restart(policy(watchers={"budget": {"run": {"tokens": 600}}}))
    upstream.script = healthy(3)
    examples = [chat.user("An example."), {"role": "assistant", "content": "Its answer."}]
    samples = [[*examples, chat.user("Solve it.")] for _ in range(50)]
    runs = []
    for _ in range(3):
        replies = await asyncio.gather(*map(proxy.send, samples))
        assert {reply.action for reply in replies} == {"forward"}
        runs.append([reply.run for reply in replies])
        for history, reply in zip(samples, replies, strict=True):
            said = reply.body["choices"][0]["message"]
            history.append(said)
            for made in said.get("tool_calls", ()):
                history.append({"role": "tool", "tool_call_id": made["id"], "content": "Notes."})
            if "tool_calls" not in said:
                history.append(chat.user("Go on."))
        if restart:
            await proxy.restart()
    assert runs[0] == runs[1]
    assert [len(set(one)) for one in runs] == [50] * 3
    assert set(runs[2]) == set(runs[0])


async def test_a_relaunch_after_a_halt_at_the_opening_is_a_new_run(proxy, upstream, new_agent):
    await proxy.restart(policy(tools={"deny": ["deploy"]}))
    upstream.script = stuck
    halted = new_agent(style="messages")
    assert PREFIX in await halted.run()
    await proxy.restart(policy())
    upstream.script = healthy(1)
    for fields in ({}, {"system": "Be careful."}):
        again = new_agent(style="messages", **fields)
        assert await again.run() == "Done."
        assert again.runs[0] != halted.runs[0]
        assert upstream.last.raw == again.sent[-1]


async def test_asking_again_under_another_system_prompt_sheds_no_stop(proxy, operator):
    def under(rules, steps):
        return [{"role": "system", "content": rules}, *chat.loop(steps)]

    replies = [await proxy.send(under("Be brief.", steps)) for steps in range(3)]
    await operator.command(replies[-1].run, "stop")
    again = await proxy.send(under("Be bold.", 2), model="another")
    assert (again.run, again.action) == (replies[0].run, "halt")


def stripped(history):
    """Only the latest reply keeps its reasoning."""
    old = [{**one, "content": ""} if one["role"] == "assistant" else one for one in history[:-2]]
    return old + history[-2:]


def reminded(history):
    return [*history, chat.user(f"<system-reminder>It is {len(history)} past.</system-reminder>")]


def dated(history):
    return [{"role": "system", "content": f"It is {len(history)} past."}, *history]


@pytest.mark.parametrize("as_sent", [stripped, reminded, dated])
@pytest.mark.parametrize("restart", [False, True])
async def test_a_client_that_changes_its_history_keeps_its_run_and_its_nudges(
    proxy, upstream, as_sent, restart
):
    upstream.script = lambda seen: Move(f"<think>Try {seen.steps}.</think>\n", stuck(seen).calls)
    history, replies, nudges = [chat.user("Ship it.")], [], []
    while (reply := await proxy.send(as_sent(history))).action != "halt":
        replies.append(reply)
        nudges.append(upstream.last.nudges)
        said = reply.body["choices"][0]["message"]
        result = {
            "role": "tool",
            "tool_call_id": said["tool_calls"][0]["id"],
            "content": "Error: no",
        }
        history += [said, result]
        assert len(replies) < 12
        if restart:
            await proxy.restart()
    assert nudges == [0, 0, 0, 1, 1, 2, 5, 8]
    assert {one.run for one in replies} == {reply.run}
