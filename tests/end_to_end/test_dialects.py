"""Every dialect, and every way to keep history, against a provider that enforces its rules."""

import json
from itertools import pairwise

import pytest

from loopwarden.replay.judging import Replayer
from tests.support import chat
from tests.support.scripts import (
    ERROR,
    LADDER,
    LADDER_NOTES,
    PREFIX,
    Call,
    Move,
    call,
    healthy,
    heeds_a_nudge,
    stuck,
    thoughtful,
)
from tests.support.speakers import DIALECTS
from tests.support.transcripts import policy


def inference(upstream):
    return [one for one in upstream.received if not one.target.endswith("/conversations")]


async def test_a_healthy_run_arrives_byte_for_byte(proxy, upstream, agent):
    upstream.script = thoughtful(healthy(6), "Reading on.")
    assert await agent.run() == "Done."
    assert [one.raw for one in inference(upstream)] == agent.sent
    assert agent.actions == ["forward"] * 7
    assert len(set(agent.runs)) == 1
    for kind, each in {"input": 100, "output": 7, "cached": 40}.items():
        assert await proxy.metric("tokens_total", kind=kind) == 7 * each
    assert await proxy.metric("requests_total", dialect=agent.dialect) == 7
    assert await proxy.metric("failed_open_total") == 0


async def test_a_stall_gets_the_same_verdicts_and_a_person_can_resume(proxy, upstream, agent):
    upstream.script = thoughtful(stuck)
    expected = [one.action for one in await proxy.send_each(chat.loop(12), key="another-dummy")]
    halt = await agent.run()
    assert agent.actions == expected
    assert halt.startswith(PREFIX) and "permission denied" in halt
    assert upstream.seen[-1].nudges == LADDER_NOTES

    agent.say("I have fixed the permissions. Read the handbook first.")
    upstream.script = thoughtful(healthy(upstream.seen[-1].steps + 4))
    assert await agent.run() == "Done."
    assert agent.actions[len(expected) :] == ["forward"] * 3
    assert upstream.seen[-1].nudges == LADDER_NOTES
    assert upstream.seen[-1].texts.count("Ship it.") == 1
    assert not upstream.saw_an_id_of_ours
    assert len(set(agent.runs)) == 1
    assert await proxy.metric("failed_open_total") == 0


async def test_a_run_is_supervised_across_restarts(proxy, upstream, new_agent, style):
    upstream.script = thoughtful(stuck)
    agent = new_agent(style=style)
    while await agent.run(1) is None:
        await proxy.restart()
    assert [action for action in agent.actions if action != "forward"] == LADDER
    await proxy.restart()
    agent.say("I have fixed the permissions. Read the handbook first.")
    upstream.script = healthy(upstream.seen[-1].steps + 3)
    assert await agent.run() == "Done."
    assert upstream.seen[-1].nudges == LADDER_NOTES
    assert len(set(agent.runs)) == 1


@pytest.mark.parametrize("placement", ["result", "user", "developer"])
@pytest.mark.parametrize("style", DIALECTS)
async def test_a_nudge_stays_where_it_was_put(proxy, upstream, new_agent, style, placement):
    await proxy.restart(
        f'upstreams: {{default: {{base_url: "$UPSTREAM", nudge_placement: {placement}}}}}'
    )
    upstream.script = thoughtful(heeds_a_nudge(then=healthy(8)))
    assert await new_agent(style=style).run() == "Done."
    for before, after in pairwise(seen.texts for seen in upstream.seen):
        assert after[: len(before)] == before
    (nudge,) = [text for text in upstream.seen[-1].texts if PREFIX in text]
    assert nudge.startswith(ERROR if placement == "result" else PREFIX)


async def test_a_custom_tool_is_watched_too(upstream, new_agent, stream):
    upstream.script = lambda seen: Move(calls=(Call("deploy", "await deploy('production')"),))
    assert "permission denied" in await new_agent(style="responses", stream=stream).run(14)


@pytest.mark.parametrize("style", ["responses", "messages"])
async def test_an_edit_keeps_what_it_does_not_know_and_the_order_of_keys(
    proxy, upstream, new_agent, style
):
    upstream.script = thoughtful(stuck)
    agent = new_agent(style=style, extra_body={"zeta": {"b": 1, "a": [2**70]}, "alpha": None})
    marked = {"type": "text", "text": "Ship it.", "cache_control": {"type": "ephemeral"}}
    novelty = {"type": "invented_next_year", "z": 1, "a": 2}
    agent.messages = [chat.user([marked, novelty])] + [novelty] * (style == "responses")
    while "nudge" not in agent.actions:
        await agent.run(1)
    edited = upstream.last.body
    nudged = edited["input"] if style == "responses" else edited["messages"][-1]["content"]
    assert PREFIX in json.dumps(nudged.pop())
    assert json.dumps(edited) == json.dumps(json.loads(agent.sent[-1]))


@pytest.mark.parametrize(
    ("style", "target", "extra"),
    [
        ("responses", "/v1/responses/input_tokens", {}),
        ("responses", "/v1/responses/compact", {}),
        ("messages", "/v1/messages/count_tokens", {}),
        ("messages", "/v1/messages", {"compaction": {"type": "summarize"}}),
    ],
)
async def test_counting_and_compaction_see_the_nudges_and_are_never_halted(
    proxy, upstream, new_agent, style, target, extra
):
    upstream.script = thoughtful(stuck)
    agent = new_agent(style=style)
    await agent.run()
    reply = await proxy.request("POST", target, json=json.loads(agent.sent[-1]) | extra)
    assert (reply.status, upstream.last.target, upstream.last.nudges) == (200, target, LADDER_NOTES)
    assert await proxy.metric("interventions_total") == len(LADDER)


async def test_counting_ahead_sees_the_nudge_that_the_model_will_see(proxy, upstream, new_agent):
    upstream.script = stuck
    agent = new_agent(style="messages")
    for _ in range(6):
        await agent.client.messages.count_tokens(model="scripted", messages=agent.messages)
        counted = upstream.last.messages
        await agent.run(1)
        assert upstream.last.messages == counted
    assert upstream.last.nudges == 2
    assert len(set(agent.runs[1::2])) == 1


@pytest.mark.parametrize("style", [*DIALECTS, "referring"])
async def test_replay_gives_the_proxys_verdicts(upstream, new_agent, style):
    upstream.script = thoughtful(stuck, "Once more.")
    agent = new_agent(style=style)
    await agent.run()
    report = Replayer(policy(), None).judge(json.loads(agent.sent[-1]))
    live = {step: action for step, action in enumerate(agent.actions) if action != "forward"}
    assert {one.step: one.finding.action for one in report.verdicts} == live
    assert list(live.values()) == LADDER


@pytest.mark.parametrize("style", DIALECTS)
async def test_replay_shows_what_tool_rules_would_have_vetoed(upstream, new_agent, style):
    upstream.script = lambda seen: call("delete_branch" if seen.steps == 2 else "ls", n=seen.steps)
    agent = new_agent(style=style)
    await agent.run(5)
    replayer = Replayer(policy(tools={"deny": ["delete_*"]}), None)
    verdicts = replayer.judge(json.loads(agent.sent[-1])).verdicts
    assert [(one.step, one.finding.action) for one in verdicts] == [(2, "veto")]
