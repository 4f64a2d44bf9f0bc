"""A request that waits for a person."""

import asyncio
import json

import pytest

from loopwarden.gateway.reply import writer as outlet
from tests.support import chat
from tests.support.agent import API_ERRORS, FORBIDDEN
from tests.support.operator import policy
from tests.support.proxy import eventually
from tests.support.scripts import PREFIX, answers, healthy, stuck, thoughtful
from tests.support.speakers import DIALECTS

CHECK_IN = {"check_in": {"after": 3, "every": 50, "action": "ask"}}
dialects = pytest.mark.parametrize("style", DIALECTS)


@pytest.fixture
async def proxy(idle_proxy, upstream):
    upstream.script = thoughtful(healthy(5))
    return await idle_proxy.start(policy(watchers=CHECK_IN))


@dialects
async def test_continue_leaves_every_request_unchanged(upstream, operator, agent):
    running = operator.start(agent)
    hold = await operator.hold()
    assert (len(agent.calls), len(upstream.seen)) == (3, 3)
    assert await operator.state(hold["run"]) == "held"
    assert (await operator.decide(hold, "continue")).status == 200
    assert await running == "Done."
    assert [one.raw for one in upstream.received[-6:]] == agent.sent
    assert agent.actions == [*["forward"] * 3, "ask", "forward", "forward"]
    assert await operator.holds() == []


@pytest.mark.parametrize("style", [*DIALECTS, "chained"])
async def test_a_nudge_is_delivered_once_and_stays(upstream, operator, agent):
    running = operator.start(agent)
    await operator.decide(await operator.hold(), "nudge", "Skip the appendix.")
    assert await running == "Done."
    told = ["".join(seen.texts).count(f"{PREFIX} Skip the appendix.") for seen in upstream.seen]
    assert told == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize("style", [*DIALECTS, "chained"])
async def test_stop_halts_with_no_further_call_and_a_person_can_resume(upstream, operator, agent):
    running = operator.start(agent)
    hold = await operator.hold()
    await operator.decide(hold, "stop", "Too costly.")
    halt = await running
    assert halt.startswith(PREFIX) and "chose to stop: Too costly." in halt
    assert len(upstream.seen) == 3
    assert await operator.state(hold["run"]) == "halted"
    agent.say("Sum up what you have.")
    upstream.script = thoughtful(answers)
    assert await agent.run() == "Done."
    assert not upstream.saw_an_id_of_ours


async def test_a_nudge_with_no_words_is_the_check_ins_message(upstream, operator, new_agent):
    running = operator.start(new_agent())
    await operator.decide(await operator.hold(), "nudge")
    await running
    assert "You have made 3 tool calls" in upstream.seen[3].texts[-1]


async def test_a_wrong_token_decides_nothing_and_a_second_decision_is_late(operator, new_agent):
    running = operator.start(new_agent())
    hold = await operator.hold()
    assert (await operator.decide(hold, "stop", token="not-the-token")).status == 401
    assert (await operator.decide(hold, "continue")).status == 200
    assert (await operator.decide(hold, "stop")).status == 409
    assert await running == "Done."


@pytest.mark.parametrize("choices", [("continue", "stop"), ("stop", "continue")])
async def test_of_two_people_at_once_the_first_wins(proxy, operator, new_agent, choices):
    running = operator.start(new_agent())
    hold = await operator.hold()
    replies = await asyncio.gather(*(operator.decide(hold, choice) for choice in choices))
    by_status = {reply.status: choice for reply, choice in zip(replies, choices, strict=True)}
    assert by_status.keys() == {200, 409}
    assert (await running == "Done.") == (by_status[200] == "continue")
    assert await proxy.metric("decisions_total") == 1


@pytest.mark.parametrize(
    ("settings", "ending"),
    [
        ({"watchers": CHECK_IN}, "Done."),
        ({"watchers": {"budget": {"rounds": 3, "action": "ask"}}}, "nobody answered in time"),
        ({"breakpoints": {"after": ["read"]}}, "nobody answered in time"),
    ],
    ids=["check-in", "budget", "breakpoint"],
)
async def test_by_default_only_a_check_in_goes_on_at_its_timeout(
    proxy, new_agent, settings, ending
):
    await proxy.restart(policy(holds={"timeout_s": 0.01}, **settings))
    assert ending in await new_agent(stream=True).run()
    assert await proxy.metric("decisions_total", by="timeout") == 1


@pytest.mark.parametrize(("outcome", "asked", "nudges"), [("nudge", 6, 1), ("stop", 3, 0)])
async def test_a_policy_chooses_the_outcome(proxy, upstream, new_agent, outcome, asked, nudges):
    await proxy.restart(policy(watchers=CHECK_IN, holds={"timeout_s": 0.01, "on_timeout": outcome}))
    await new_agent().run()
    assert (len(upstream.seen), upstream.seen[-1].nudges) == (asked, nudges)


async def test_a_stall_that_times_out_halts_and_can_be_resumed(
    proxy, upstream, operator, new_agent
):
    await proxy.restart(policy(escalation={"last_resort": "ask"}, holds={"timeout_s": 0.01}))
    upstream.script, agent = stuck, new_agent()
    assert "nobody answered in time" in await agent.run()
    await operator.command(agent.runs[0], "resume")
    agent.messages.pop()
    assert await agent.run(1) is None


@pytest.mark.parametrize(
    ("settings", "script", "gap"),
    [
        ({"watchers": {"repeat": {"action": "ask"}}}, stuck, 3),
        ({"escalation": {"last_resort": "ask"}}, stuck, 7),
        ({"watchers": {"budget": {"rounds": 3, "action": "ask"}}}, healthy(20), 3),
    ],
    ids=["watcher", "last resort", "budget"],
)
async def test_continue_resets_the_count(
    proxy, upstream, operator, new_agent, settings, script, gap
):
    await proxy.restart(policy(**settings))
    upstream.script = script
    operator.start(new_agent())
    first = await operator.hold()
    await operator.decide(first, "continue")
    assert (await operator.hold())["step"] - first["step"] == gap


@dialects
async def test_a_client_that_left_rejoins_its_hold_after_a_restart(
    proxy, upstream, operator, agent
):
    running = operator.start(agent)
    hold = await operator.hold()
    await operator.leave(running)
    await proxy.restart()
    running = operator.start(agent)
    await operator.waiting(1)
    assert [one["id"] for one in await operator.holds()] == [hold["id"]]
    await operator.decide(hold, "nudge", "Be brief.")
    assert await running == "Done."
    assert [seen.nudges for seen in upstream.seen] == [0, 0, 0, 1, 1, 1]


async def test_copies_of_a_request_share_one_hold_and_its_decision(proxy, upstream, operator):
    await proxy.restart(policy(watchers={"check_in": {"after": 1}}))
    await proxy.send(chat.loop(0))
    copies = asyncio.gather(*(proxy.send(chat.loop(1)) for _ in range(3)))
    await operator.waiting(3)
    (hold,) = await operator.holds()
    await operator.decide(hold, "nudge", "Be brief.")
    await copies
    await proxy.send(chat.loop(1))
    assert [one.nudges for one in upstream.received] == [0, 1, 1, 1, 1]
    assert await proxy.metric("interventions_total", action="ask") == 1


async def test_a_stop_stands_though_its_client_had_left(upstream, operator, new_agent):
    running = operator.start(agent := new_agent())
    hold = await operator.hold()
    await operator.leave(running)
    await operator.decide(hold, "stop")
    assert await operator.state(hold["run"]) == "halted"
    agent.say("You did not use a tool in your previous response! Please retry.")
    with pytest.raises(FORBIDDEN, match="chose to stop"):
        await agent.run()
    assert len(upstream.seen) == 3


async def test_a_hold_with_no_client_still_times_out(proxy, operator, new_agent):
    await proxy.restart(policy(watchers=CHECK_IN, holds={"timeout_s": 1}))
    running = operator.start(agent := new_agent())
    await eventually(lambda: proxy.metric("interventions_total", watcher="check_in"))
    await operator.leave(running)

    async def is_closed():
        return not await operator.holds()

    await eventually(is_closed)
    assert await operator.state(agent.runs[0]) != "held"
    assert await agent.run() == "Done."


async def test_the_list_of_runs_shows_a_hold_with_no_client_ending(proxy, operator, new_agent):
    await proxy.restart(policy(watchers=CHECK_IN, holds={"timeout_s": 1}))
    running = operator.start(new_agent())
    await eventually(lambda: proxy.metric("interventions_total", watcher="check_in"))
    await operator.leave(running)

    async def none_is_held():
        return not (await proxy.api("runs?state=held")).body["runs"]

    await eventually(none_is_held)
    assert (await proxy.api("runs")).body["runs"][0]["state"] != "held"
    assert b"no such hold" in (await operator.decide({"id": "unheard-of"}, "stop")).raw


async def test_a_new_turn_closes_the_hold_that_its_client_left(operator, new_agent):
    running = operator.start(agent := new_agent())
    hold = await operator.hold()
    await operator.leave(running)
    agent.say("Actually, read the last chapters too.")
    assert await agent.run() == "Done."
    late = await operator.decide(hold, "stop")
    assert (late.status, b"new turn" in late.raw) == (409, True)


@dialects
async def test_a_shutdown_tells_the_client_to_resend_and_keeps_the_hold(proxy, operator, agent):
    agent.client.max_retries = 0
    running = operator.start(agent)
    hold = await operator.hold()
    await proxy.stop()
    with pytest.raises(API_ERRORS, match="restarting") as refusal:
        await running
    assert agent.stream or refusal.value.response.headers["x-should-retry"] == "true"
    await proxy.start()
    assert (await operator.decide(hold, "continue")).status == 200
    assert await agent.run() == "Done."


@dialects
async def test_a_403_after_status_200_is_an_error_in_the_stream(proxy, operator, agent):
    await proxy.restart(policy(watchers=CHECK_IN, halt={"form": "error"}))
    running = operator.start(agent)
    await operator.decide(await operator.hold(), "stop")
    with pytest.raises(API_ERRORS if agent.stream else FORBIDDEN, match="chose to stop"):
        await running


@pytest.mark.parametrize("style", ["responses"])
async def test_an_upstreams_error_after_a_hold_reaches_the_client(upstream, operator, agent):
    running = operator.start(agent)
    hold = await operator.hold()
    upstream.answer_with(status=400, text=json.dumps({"error": {"message": "No such model."}}))
    await operator.decide(hold, "continue")
    with pytest.raises(API_ERRORS, match="No such model"):
        await running


@pytest.fixture
def beats(monkeypatch):
    """Sends keep-alives as often as a hold can. Gives a wait for several of them."""
    monkeypatch.setattr(outlet, "KEEP_ALIVE_S", 0)
    monkeypatch.setattr(outlet, "SILENCE_S", 0)
    return lambda: asyncio.sleep(0.15)


@dialects
async def test_the_sdks_accept_what_keeps_a_long_hold_alive(operator, agent, beats):
    running = operator.start(agent)
    hold = await operator.hold()
    await beats()
    assert len(agent.actions) == 4, "the reply has begun"
    await operator.decide(hold, "continue")
    assert await running == "Done."
    assert [heard.text for heard in agent.heard] == [*[""] * 5, "Done."]


@pytest.mark.parametrize(
    ("style", "mark"),
    [("chat", b'"delta":{}'), ("responses", b"response.in_progress"), ("messages", b"ping")],
)
async def test_keep_alives_are_real_events(proxy, operator, new_agent, beats, style, mark):
    running = operator.start(agent := new_agent(style=style, stream=True))
    await operator.hold()
    await operator.leave(running)
    path = "/v1/chat/completions" if style == "chat" else f"/v1/{style}"
    async with proxy.open(target=path, data=agent.sent[-1]) as response:
        events = [await response.content.readuntil(b"\n\n") for _ in range(4)]
    assert all(b"data: {" in event and mark in event for event in events[1:])


async def test_an_error_after_whitespace_does_not_pass_for_a_reply(
    proxy, operator, new_agent, beats
):
    await proxy.restart(policy(watchers=CHECK_IN, halt={"form": "error"}))
    running = operator.start(new_agent())
    hold = await operator.hold()
    await beats()
    await operator.decide(hold, "stop")
    with pytest.raises(FORBIDDEN, match="chose to stop"):
        await running


async def test_shadow_mode_holds_nothing(proxy, operator, new_agent):
    await proxy.restart(policy(watchers=CHECK_IN, mode="shadow", tools={"ask": ["read"]}))
    assert await new_agent().run() == "Done."
    assert await proxy.metric("interventions_total", watcher="check_in", mode="shadow") == 1
    assert await operator.holds() == []
