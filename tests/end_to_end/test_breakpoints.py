"""Breakpoints, edited results, previews, and calls that need approval."""

import asyncio

import pytest

from tests.support import chat
from tests.support.operator import policy
from tests.support.scripts import ERROR, PREFIX, Call, Move, call, healthy, thoughtful
from tests.support.speakers import DIALECTS

dialects = pytest.mark.parametrize("style", DIALECTS)
sparingly = pytest.mark.parametrize(
    ("style", "stream"), [("chat", False), ("messages", True), ("chained", True)]
)
ASK = policy(tools={"ask": ["publish"]})
EDITED = "Deployed to staging."


def deploys(seen):
    """Fails at its second step. Its third depends on whether it is told so."""
    moves = [
        call("read", path="runbook"),
        Move(calls=(Call("read", {"path": "log"}), Call("deploy", {"target": "staging"}))),
        call("read", path="staging" if EDITED in seen.texts[-1] else "permissions"),
    ]
    return moves[seen.steps] if seen.steps < len(moves) else Move("Done.")


def publishes(seen):
    return Move("Done.") if seen.steps else call("publish", page="draft")


@pytest.fixture
async def proxy(idle_proxy, upstream):
    upstream.script = thoughtful(deploys)
    return await idle_proxy.start(policy(breakpoints={"on_error": True}))


@pytest.mark.parametrize("style", [*DIALECTS, "chained", "thread"])
async def test_an_edit_is_put_back_and_its_preview_is_the_very_reply(upstream, operator, agent):
    running = operator.start(agent)
    hold = await operator.hold()
    assert [one["result"] for one in hold["shown"]][1:] == [ERROR]
    await operator.edit(hold, 1, EDITED)
    preview = await operator.preview(hold)
    assert "staging" in preview["calls"][0]["arguments"]
    assert len(agent.calls) == 3
    await operator.decide(hold, "continue")
    assert await running == "Done."
    assert agent.calls[-1] == Call("read", {"path": "staging"})
    assert [seen.steps for seen in upstream.seen] == [0, 1, 2, 3]
    assert EDITED in upstream.seen[-1].texts and ERROR not in upstream.seen[-1].texts


async def test_a_conversation_can_be_edited_but_not_previewed(upstream, operator, new_agent):
    running = operator.start(new_agent(style="conversation"))
    hold = await operator.hold()
    assert "conversation" in (await operator.preview(hold))["error"]
    await operator.edit(hold, 1, EDITED)
    await operator.decide(hold, "continue")
    assert await running == "Done."
    assert EDITED in upstream.seen[-1].texts and len(upstream.seen) == 4


@pytest.mark.parametrize("change", ["edit", "nudge"])
async def test_a_change_makes_a_preview_stale(upstream, operator, new_agent, change):
    running = operator.start(agent := new_agent())
    hold = await operator.hold()
    await operator.preview(hold)
    if change == "edit":
        await operator.edit(hold, 1, EDITED)
    await operator.decide(hold, "continue" if change == "edit" else "nudge", EDITED)
    await running
    assert [seen.steps for seen in upstream.seen] == [0, 1, 2, 2, 3]
    assert agent.calls[-1] == Call("read", {"path": "staging"})


async def test_the_last_edit_stays_after_a_restart(proxy, upstream, operator, new_agent):
    running = operator.start(agent := new_agent(), 3)
    hold = await operator.hold()
    await operator.edit(hold, 1, "A first try.")
    await operator.edit(hold, 1, EDITED)
    await operator.decide(hold, "continue")
    await running
    assert (await operator.edit(hold, 1, "Too late.")).status == 409
    await proxy.restart(policy(mode="off"))
    await agent.run()
    assert upstream.seen[-1].texts[3] == EDITED


async def test_a_result_can_be_edited_behind_a_frameworks_prompt(upstream, operator, new_agent):
    await (agent := new_agent()).run(2)
    agent.say("<system-reminder>Keep the list of tasks up to date.</system-reminder>")
    running = operator.start(agent)
    hold = await operator.hold()
    assert (await operator.edit(hold, 1, EDITED)).status == 200
    await operator.decide(hold, "continue")
    await running
    assert upstream.seen[-1].texts[3] == EDITED


async def test_a_failed_preview_says_why_and_is_not_used(upstream, operator, new_agent):
    running = operator.start(new_agent(stream=True))
    hold = await operator.hold()
    upstream.answer_with(status=500, text="{}")
    assert "status 500" in (await operator.preview(hold))["error"]
    upstream.handler = None
    await operator.decide(hold, "continue")
    assert await running == "Done."


async def test_a_failed_preview_can_be_tried_again(upstream, operator, new_agent):
    running = operator.start(new_agent())
    hold = await operator.hold()
    for status in (500, 429):
        upstream.answer_with(status=status, text="{}")
        assert f"status {status}" in (await operator.preview(hold))["error"]
    upstream.handler, asked = None, len(upstream.received)
    preview = await operator.preview(hold)
    assert not preview["error"] and preview == await operator.preview(hold)
    assert len(upstream.received) == asked + 1
    await operator.decide(hold, "continue")
    assert await running == "Done."


async def test_a_resend_that_no_longer_streams_gets_no_stream(operator, new_agent):
    running = operator.start(agent := new_agent(style="messages", stream=True))
    hold = await operator.hold()
    await operator.preview(hold)
    await operator.leave(running)
    await operator.decide(hold, "continue")
    agent.speaker.stream = False
    assert await agent.run() == "Done."


async def test_a_previewed_call_must_still_pass_the_tool_rules(proxy, operator, new_agent):
    denied = {"tool": "read", "matches": "permissions"}
    await proxy.restart(policy(breakpoints={"on_error": True}, tools={"deny": [denied]}))
    running = operator.start(agent := new_agent(stream=True))
    hold = await operator.hold()
    await operator.preview(hold)
    await operator.decide(hold, "continue")
    await running
    assert len(agent.calls) == 3


async def test_a_breakpoint_can_be_set_on_a_live_run(proxy, operator, new_agent):
    await proxy.restart(policy())
    await (agent := new_agent()).run(1)
    await operator.adjust(agent.runs[0], breakpoints={"after": ["dep*"]})
    operator.start(agent)
    hold = await operator.hold()
    assert (hold["kind"], hold["step"]) == ("breakpoint", 2)


@pytest.mark.parametrize("leaves", [False, True], ids=["stays", "leaves"])
async def test_a_person_can_go_one_step_at_a_time(operator, new_agent, leaves):
    running = operator.start(agent := new_agent())
    hold = await operator.hold()
    if leaves:
        await operator.leave(running)
    await operator.decide(hold, "continue", step=True)
    if leaves:
        operator.start(agent)
    hold = await operator.hold()
    assert (hold["kind"], hold["step"]) == ("pause", 3)


async def test_a_new_instruction_gets_past_a_breakpoint_that_halted(proxy, new_agent):
    await proxy.restart(policy(breakpoints={"on_error": True}, holds={"timeout_s": 0.01}))
    agent = new_agent()
    assert (await agent.run()).startswith(PREFIX)
    agent.messages.pop()
    agent.say("I have fixed the permissions.")
    assert await agent.run() == "Done."


@pytest.mark.parametrize("style", [*DIALECTS, "conversation"])
async def test_a_call_reaches_its_client_only_once_approved(proxy, upstream, operator, agent):
    await proxy.restart(ASK)
    upstream.script = thoughtful(publishes, "Publishing.")
    running = operator.start(agent)
    hold = await operator.hold()
    assert hold["shown"][0]["tool"] == "publish" and "draft" in hold["shown"][0]["arguments"]
    assert agent.calls == []
    await operator.decide(hold, "continue")
    assert await running == "Done."
    assert (agent.heard[0].text, len(agent.calls), len(upstream.seen)) == ("Publishing.", 1, 2)


@dialects
async def test_a_refused_call_never_runs_and_the_model_is_told(proxy, upstream, operator, agent):
    await proxy.restart(ASK)
    upstream.script = thoughtful(publishes)
    running = operator.start(agent)
    await operator.decide(await operator.hold(), "refuse", "It is not ready.")
    assert await running == "Done."
    assert agent.calls == []
    assert (
        "A person refused this call of `publish`. It is not ready." in upstream.seen[-1].texts[-1]
    )


async def test_a_timeout_refuses_whatever_the_policy_says(proxy, upstream, new_agent):
    holds = {"timeout_s": 0.01, "on_timeout": "continue"}
    await proxy.restart(policy(tools={"ask": ["publish"]}, holds=holds))
    upstream.script = publishes
    agent = new_agent()
    assert await agent.run() == "Done."
    assert agent.calls == []
    assert "`publish`, and nobody answered in time." in upstream.seen[-1].texts[-1]


@pytest.mark.parametrize("style", ["chat", "conversation"])
async def test_stopping_at_a_call_halts_and_can_be_resumed(proxy, upstream, operator, agent):
    await proxy.restart(ASK)
    upstream.script = publishes
    running = operator.start(agent)
    await operator.decide(await operator.hold(), "stop")
    assert "chose to stop" in await running
    assert (agent.calls, len(upstream.seen)) == ([], 1)
    agent.say("Leave it as a draft.")
    assert await agent.run() == "Done."


@sparingly
async def test_a_resend_waits_on_the_same_call_after_a_restart(proxy, upstream, operator, agent):
    await proxy.restart(ASK)
    upstream.script = thoughtful(publishes)
    running = operator.start(agent)
    hold = await operator.hold()
    await operator.leave(running)
    await proxy.restart()
    await operator.command(hold["run"], "resume")
    running = operator.start(agent)
    await operator.waiting(1)
    assert [one["id"] for one in await operator.holds()] == [hold["id"]]
    await operator.decide(hold, "continue")
    assert await running == "Done."
    assert len(upstream.seen) == 2


async def test_an_approval_is_only_for_the_call_that_was_shown(proxy, upstream, operator):
    await proxy.restart(ASK)
    pages, both = iter(["draft", "secrets"]), asyncio.Barrier(2)
    upstream.script = lambda seen: call("publish", page=next(pages))

    async def together(request):
        await both.wait()
        return await upstream.play(request)

    upstream.handler = together
    copies = [operator.spawn(proxy.send(chat.loop(0))) for _ in range(2)]
    await operator.waiting(2)
    cards = {"draft" in one["shown"][0]["arguments"]: one for one in await operator.holds()}
    await operator.decide(cards[True], "continue")
    await operator.decide(cards[False], "stop")
    replies = b"".join(reply.raw for reply in await asyncio.gather(*copies))
    assert b"draft" in replies and b"secrets" not in replies


async def test_a_runs_own_rule_adds_to_its_policys(proxy, upstream, operator, new_agent):
    await proxy.restart(ASK)
    upstream.script = healthy(1)
    await (agent := new_agent()).run(1)
    await operator.adjust(agent.runs[0], tools={"ask": ["deploy"]})
    upstream.script = lambda seen: call(["deploy", "publish"][seen.steps % 2], page="draft")
    operator.start(agent)
    for tool in ("publish", "deploy"):
        hold = await operator.hold()
        assert hold["shown"][0]["tool"] == tool
        await operator.decide(hold, "continue")
