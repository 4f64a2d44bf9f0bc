"""For a step or two, the model cannot make the call that it is stuck on."""

import asyncio
import json

import pytest
from aiohttp import web

from loopwarden.gateway.reply import writer
from tests.support.operator import policy
from tests.support.scripts import PREFIX, Call, Move, call, stuck, thoughtful

LADDER = {"remedies": ["withhold"]}
REFUSED = "was refused, and did not run"
IN_EACH_DIALECT = pytest.mark.parametrize("style", ["chat", "responses", "messages"])


def rescued(seen):
    """Deploys for as long as it can, then reads, and then answers."""
    if any("found notes" in text for text in seen.texts):
        return Move("Done.")
    is_withheld = "deploy" not in seen.tools or REFUSED in "".join(seen.texts[-2:])
    return call("read", path="runbook") if is_withheld else stuck(seen)


@pytest.fixture
async def withholding(proxy, upstream):
    await proxy.restart(policy(escalation=LADDER, repairs={"retry_first_wait_s": 0.001}))
    upstream.script = rescued


@pytest.fixture
def agent(agent):
    agent.offer(deploy={}, read={})
    return agent


@pytest.mark.parametrize("thinks", [False, True])
async def test_a_loop_is_rescued(withholding, proxy, upstream, agent, thinks):
    upstream.script = thoughtful(rescued, "Next. ") if thinks else rescued
    assert await agent.run() == "Done."
    assert [one.tool for one in agent.calls] == ["deploy"] * 6 + ["read"]
    assert (agent.actions[6:], upstream.refusals) == (["withhold", "forward"], [])
    assert upstream.seen[-1].tools == ("deploy", "read")
    assert await proxy.metric("interventions_total", action="withhold", mode="enforce") == 1
    assert await proxy.metric("recoveries_total") == 1


async def test_a_model_that_insists_is_halted_within_fourteen_requests(
    withholding, upstream, agent
):
    upstream.script = stuck
    assert PREFIX in await agent.run()
    assert agent.actions[5:] == ["nudge", "withhold", "withhold", "halt"]
    assert (len(agent.calls), len(upstream.seen), upstream.refusals) == (8, 12, [])


@pytest.mark.parametrize(
    ("style", "setting", "tools"),
    [("chat", None, 1), ("chat", True, 2), ("responses", None, 2), ("responses", False, 1)],
)
async def test_the_choice_is_narrowed_where_the_upstream_can(
    proxy, upstream, agent, setting, tools
):
    upstreams = {"default": {"base_url": upstream.url, "allowed_tools": setting}}
    await proxy.restart(
        json.dumps(json.loads(policy(escalation=LADDER)) | {"upstreams": upstreams})
    )
    upstream.script = rescued
    await agent.run(7)
    assert (len(upstream.last.body["tools"]), upstream.seen[-1].tools) == (tools, ("read",))
    assert len(upstream.seen) == 7


@IN_EACH_DIALECT
async def test_a_required_call_is_vetoed_and_the_choice_left_alone(withholding, upstream, agent):
    agent.offer(required=True, deploy={}, read={})
    await agent.run(7)
    assert agent.calls[-1].tool == "read"
    assert upstream.last.body["tool_choice"] == json.loads(agent.sent[-1])["tool_choice"]
    assert upstream.seen[-1].tools == ("deploy", "read")


@IN_EACH_DIALECT
async def test_a_shell_loses_only_the_one_command(withholding, upstream, new_agent, style, stream):
    def script(seen):
        is_refused = REFUSED in "".join(seen.texts[-2:])
        return call("shell", command="cat Makefile" if is_refused else "make deploy")

    upstream.script = script
    agent = new_agent(style=style, stream=stream, tools=lambda call: "Error: permission denied")
    agent.offer(shell={}, read={})
    await agent.run(7)
    assert agent.calls[-1].arguments == {"command": "cat Makefile"}
    assert {seen.tools for seen in upstream.seen} == {("shell", "read")}


@pytest.mark.parametrize("style", ["messages"])
async def test_a_first_signature_is_not_made_without_the_tool(withholding, upstream, agent):
    upstream.script = lambda seen: (thoughtful(rescued) if seen.steps > 5 else rescued)(seen)
    assert await agent.run() == "Done."
    assert (agent.calls[-1].tool, upstream.refusals) == ("read", [])


@IN_EACH_DIALECT
async def test_the_model_may_answer_instead(withholding, upstream, agent):
    upstream.script = lambda s: stuck(s) if "deploy" in s.tools else Move("I lack permission.")
    assert await agent.run() == "I lack permission."


@pytest.mark.parametrize("style", ["chat"])
async def test_a_reply_that_also_does_something_else_passes(withholding, upstream, agent):
    both = Move(calls=(Call("read", {"path": "runbook"}), *stuck(None).calls))
    upstream.script = lambda seen: both if seen.steps == 6 else stuck(seen)
    await agent.run(7)
    assert (len(agent.calls), len(upstream.seen)) == (8, 7)


@pytest.mark.parametrize("style", ["chat"])
async def test_its_vetoes_do_not_count_toward_the_retries(proxy, upstream, agent):
    await proxy.restart(policy(escalation=LADDER, veto_retries=1, tools={"deny": ["erase"]}))
    moves = {7: call("erase"), 8: call("read", path="runbook")}
    upstream.script = lambda seen: moves.get(seen.steps) or stuck(seen)
    assert await agent.run(7) is None
    assert agent.calls[-1].tool == "read"


@pytest.mark.parametrize("status", [400, 429, 500])
async def test_the_call_passes_if_no_other_reply_is_to_be_had(withholding, upstream, agent, status):
    async def handler(request):
        if REFUSED in await request.text():
            return web.json_response({"error": {"message": "No."}}, status=status)
        return await upstream.play(request)

    upstream.handler, upstream.script = handler, thoughtful(stuck, "Again. ")
    assert "was stopped" in await agent.run()
    assert len(agent.calls) == 8


@IN_EACH_DIALECT
async def test_the_call_passes_if_the_upstream_hangs_up_instead(withholding, upstream, agent):
    async def handler(request):
        if REFUSED in await request.text():
            request.transport.abort()
            return web.Response()
        return await upstream.play(request)

    upstream.handler, upstream.script = handler, thoughtful(stuck, "Again. ")
    assert "was stopped" in await agent.run()
    assert len(agent.calls) == len(agent.sent) - 1 == 8


@IN_EACH_DIALECT
async def test_a_stream_is_kept_alive_while_its_reply_is_held_back(
    withholding, upstream, new_agent, style, monkeypatch
):
    async def slow(request):
        while len(agent.actions) < len(agent.sent):  # Until the client has had a byte.
            await asyncio.sleep(0.01)
        return await upstream.play(request)

    monkeypatch.setattr(writer, "KEEP_ALIVE_S", 0.01)
    agent = new_agent(style=style, stream=True)
    agent.offer(deploy={}, read={})
    await agent.run(6)
    upstream.handler = slow
    await asyncio.wait_for(agent.run(1), 10)
    upstream.handler = None
    assert (await agent.run(), upstream.refusals) == ("Done.", [])


@IN_EACH_DIALECT
async def test_a_restart_changes_nothing(withholding, proxy, upstream, agent):
    upstream.script = thoughtful(rescued)
    for _ in range(7):
        await agent.run(1)
        await proxy.restart()
    assert (await agent.run(), upstream.refusals) == ("Done.", [])


@pytest.mark.parametrize("style", ["chat"])
async def test_a_look_alike_keeps_its_tool(withholding, upstream, agent, new_agent):
    other = new_agent()
    other.offer(deploy={}, read={})
    await other.run(2)
    await agent.run(7)
    await other.run(1)
    assert (agent.calls[-1].tool, other.calls[-1].tool) == ("read", "deploy")


@pytest.mark.parametrize("style", ["chat"])
@pytest.mark.parametrize("settings", [{"mode": "shadow"}, {"control_group": 1}])
async def test_in_shadow_it_is_only_recorded(proxy, upstream, agent, settings):
    await proxy.restart(policy(escalation=LADDER, **settings))
    upstream.script = rescued
    await agent.run(9)
    assert [one.raw for one in upstream.received] == agent.sent
    assert await proxy.metric("interventions_total", action="withhold", mode="shadow") == 2


@IN_EACH_DIALECT
async def test_a_person_can_choose_it_at_a_hold(proxy, upstream, agent, operator):
    await proxy.restart(policy(watchers={"repeat": {"action": "ask"}}))
    upstream.script = rescued
    running = operator.start(agent)
    hold = await operator.hold()
    refused = await operator.decide(hold, "hand_off")
    assert refused.status == 400 and "escalation.hand_off.model" in refused.raw.decode()
    assert (await operator.decide(hold, "withhold")).status == 200
    assert await running == "Done."
    assert [one.tool for one in agent.calls] == ["deploy"] * 3 + ["read"]
    assert await proxy.metric("interventions_total", action="withhold", watcher="person") == 1
