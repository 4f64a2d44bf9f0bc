"""Budgets of every unit and scope, and what a person can do about one that is spent.

Every scripted reply uses 107 tokens, which at these prices cost ten cents.
"""

import asyncio

import pytest

from tests.support import chat
from tests.support.scripts import PREFIX, Call, Move, healthy
from tests.support.speakers import DIALECTS

PRICES = "prices: {scripted: {input: 1000, output: 0}}"
SUMMARY = "I have read some of the chapters."


def budget(settings, others=""):
    return f"{PRICES}\npolicies: {{default: {{watchers: {{budget: {{{settings}}}, {others}}}}}}}"


def reads_on(seen):
    return healthy(1000)(seen) if seen.may_call else Move(SUMMARY)


def reading(steps):
    pairs = (chat.step(f"call_{n}", "read", f"On topic {n}.", path=f"p{n}") for n in range(steps))
    return [chat.user("Read it all."), *(message for pair in pairs for message in pair)]


@pytest.fixture(autouse=True)
def _model(upstream):
    upstream.script = reads_on


async def decide(proxy, decision):
    hold = await proxy.next_hold()
    assert (await proxy.api(f"holds/{hold['id']}", {"decision": decision})).status == 200
    return hold


@pytest.mark.parametrize("style", DIALECTS)
async def test_25_rounds_are_allowed_with_one_warning_and_then_the_wrap_up(
    proxy, upstream, new_agent, style
):
    await proxy.restart(budget("rounds: 25"))
    agent = new_agent(style=style, stream=style == "messages")
    agent.offer(read={})
    answer = await agent.run()
    assert len(agent.calls) == 25
    assert agent.actions == ["forward"] * 20 + ["nudge"] + ["forward"] * 4 + ["halt"]
    assert [seen.may_call for seen in upstream.seen] == [True] * 25 + [False]
    assert upstream.seen[24].nudges == 1
    assert answer.startswith(PREFIX)
    assert "25 rounds for this turn is spent" in answer
    assert answer.endswith(SUMMARY)


@pytest.mark.parametrize(
    ("scope", "in_next_turn", "in_next_run"), [("turn", 5, 5), ("run", 0, 5), ("day", 0, 0)]
)
@pytest.mark.parametrize("limit", ["rounds: 5", "tool_calls: 5", "tokens: 535", "usd: 0.5"])
async def test_each_unit_binds_for_its_scope(
    proxy, new_agent, limit, scope, in_next_turn, in_next_run
):
    limit = limit if scope == "turn" else f"{scope}: {{{limit}}}"
    await proxy.restart(budget(f"{limit}, action: halt"))
    agent, rerun, stranger = new_agent(), new_agent(), new_agent(key="another-dummy-key")
    await agent.run()
    assert agent.actions == ["forward"] * 4 + ["nudge", "halt"]
    agent.say("Please look at the appendix as well.")
    await agent.run()
    assert len(agent.calls) == 5 + in_next_turn
    await rerun.run()
    assert len(rerun.calls) == in_next_run
    assert await stranger.run(1) is None


@pytest.mark.parametrize(
    "limit", ["minutes: 0.001", "run: {minutes: 0.001}", "day: {minutes: 0.001}"]
)
async def test_time_runs_out(proxy, upstream, new_agent, limit):
    async def slowly(request):
        await asyncio.sleep(0.07)
        return await upstream.play(request)

    await proxy.restart(budget(limit))
    upstream.handler = slowly
    assert "0.001 minutes" in await new_agent().run(2)


async def test_each_of_a_replys_calls_counts(proxy, upstream, new_agent):
    await proxy.restart(budget("tool_calls: 5, action: halt"))
    upstream.script = lambda seen: Move(
        calls=tuple(Call("read", {"path": f"{part}-{seen.steps}"}) for part in "abc")
    )
    await (agent := new_agent()).run()
    assert agent.actions == ["forward", "forward", "halt"]


async def test_an_answer_is_one_of_the_runs_rounds(proxy, upstream, new_agent):
    await proxy.restart(budget("run: {rounds: 2}"))
    upstream.script = lambda seen: Move(f"Answer {seen.steps}.")
    agent = new_agent()
    for question in ("And who wrote it?", "Where was it printed?", "Thank you."):
        await agent.run()
        agent.say(question)
    assert agent.actions == ["forward", "forward", "halt"]


async def test_a_limit_that_has_been_mentioned_does_not_hide_another(proxy, upstream, new_agent):
    await proxy.restart(budget("tokens: 1070, day: {usd: 0.5}, action: nudge"))
    await (agent := new_agent()).run(13)
    assert [at for at, action in enumerate(agent.actions) if action == "nudge"] == [4, 5, 8, 10]
    assert upstream.seen[-1].nudges == 4


@pytest.mark.parametrize("limit", ["rounds: 3", "run: {usd: 0.3}", "day: {tool_calls: 3}"])
async def test_continuing_a_hold_grants_the_budget_once_more(proxy, new_agent, limit):
    await proxy.restart(budget(f"{limit}, action: ask"))
    running = asyncio.create_task(new_agent().run())
    holds = [await decide(proxy, decision) for decision in ("continue", "continue", "stop")]
    assert [(hold["kind"], hold["step"]) for hold in holds] == [("budget", n) for n in (3, 6, 9)]
    assert "chose to stop" in await running


async def test_more_rounds_are_not_more_money(proxy, new_agent):
    await proxy.restart(budget("rounds: 3, usd: 0.4, action: ask"))
    running = asyncio.create_task(new_agent().run())
    assert "3 rounds" in (await decide(proxy, "continue"))["reason"]
    second = await decide(proxy, "stop")
    assert second["step"] == 4
    assert "$0.4" in second["reason"]
    await running


async def test_another_hold_at_the_same_step_does_not_lift_a_budget(proxy, new_agent):
    await proxy.restart(budget("rounds: 3, action: ask"))
    await (agent := new_agent()).run(3)
    await proxy.api(f"runs/{agent.runs[0]}/commands", {"command": "pause"})
    running = asyncio.create_task(agent.run(5))
    assert (await decide(proxy, "continue"))["kind"] == "pause"
    assert (await decide(proxy, "stop"))["kind"] == "budget"
    await running


@pytest.mark.parametrize("limit", ["rounds: 3", "usd: 0.3"])
async def test_resuming_a_halted_run_grants_the_budget_once_more(proxy, new_agent, limit):
    await proxy.restart(budget(f"run: {{{limit}}}"))
    await (agent := new_agent()).run()
    await proxy.api(f"runs/{agent.runs[0]}/commands", {"command": "resume"})
    agent.say("Please look at the appendix as well.")
    assert "is spent" in await agent.run()
    assert len(agent.calls) == 6


@pytest.mark.parametrize(("unit", "old", "new"), [("rounds", 3, 5), ("tokens", 321, 535)])
async def test_a_person_can_raise_one_runs_budget(proxy, new_agent, unit, old, new):
    await proxy.restart(budget(f"run: {{{unit}: {old}}}, action: halt"))
    await (agent := new_agent()).run()
    await proxy.api(f"runs/{agent.runs[0]}/settings", {"budget": {"run": {unit: new}}})
    agent.say("Please look at the appendix as well.")
    assert f"{new} {unit}" in await agent.run()
    assert len(agent.calls) == 5
    await (other := new_agent()).run()
    assert len(other.calls) == 3


async def test_a_resend_gets_its_first_verdict_though_that_try_spent_the_rest(proxy, upstream):
    await proxy.restart(budget("tokens: 535"))
    await proxy.send_each(reading(3))
    tries = [await proxy.send(reading(4)) for _ in range(3)]
    assert [reply.action for reply in tries] == ["nudge"] * 3
    assert len({one.raw for one in upstream.received[-3:]}) == 1
    assert await proxy.metric("interventions_total", watcher="budget") == 1
    halts = [await proxy.send(reading(5)) for _ in range(2)]
    assert [reply.action for reply in halts] == ["halt"] * 2
    assert halts[0].body["choices"] == halts[1].body["choices"]
    assert len(upstream.received) == 4 + 3 + 1


async def test_endless_resends_do_not_get_around_a_budget(proxy):
    await proxy.restart(budget("day: {rounds: 2}"))
    await proxy.send(reading(0))
    actions = [(await proxy.send(reading(1))).action for _ in range(5)]
    assert actions == ["forward"] * 3 + ["halt"] * 2


async def test_parallel_requests_overshoot_by_those_in_flight(proxy, upstream):
    together = asyncio.Barrier(4)

    async def all_at_once(request):
        await together.wait()
        return await upstream.play(request)

    await proxy.restart(budget("day: {usd: 0.1}"))
    upstream.handler = all_at_once
    await asyncio.gather(*(proxy.send([chat.user(f"Task {n}.")]) for n in range(4)))
    assert await proxy.metric("cost_usd_total") == pytest.approx(0.4)
    assert (await proxy.send([chat.user("One more.")])).action == "halt"


@pytest.mark.parametrize("scope", ["run", "day"])
async def test_spend_survives_a_restart(proxy, new_agent, scope):
    await proxy.restart(budget(f"{scope}: {{usd: 1}}"))
    await (agent := new_agent()).run(9)
    await proxy.restart()
    await agent.run()
    assert agent.actions == ["forward"] * 8 + ["nudge", "forward", "halt"]


async def test_in_shadow_a_budget_is_recorded_once_and_binds_nothing(proxy, upstream, new_agent):
    await proxy.restart(budget("tokens: 321"), shadow=True)
    await (agent := new_agent()).run(6)
    assert [one.raw for one in upstream.received] == agent.sent
    assert await proxy.metric("interventions_total", action="halt", mode="shadow") == 1


@pytest.mark.parametrize("style", [*DIALECTS, "chained"])
async def test_the_model_is_told_once_that_its_context_is_nearly_full(
    proxy, upstream, new_agent, style
):
    def tools(call):
        return "Long notes. " * (1000 if call.arguments["path"] >= "chapter-2" else 1) + str(call)

    await proxy.restart(budget("", "context: {window: 3000}"))
    await (agent := new_agent(style=style, tools=tools)).run(6)
    assert agent.actions == ["forward"] * 3 + ["nudge"] + ["forward"] * 2
    assert upstream.seen[-1].nudges == 1
    assert "of its 3,000 tokens" in "".join(upstream.seen[-1].texts)


async def test_the_window_comes_from_the_price_list_and_an_image_does_not_fill_it(proxy):
    await proxy.restart(budget("", "context: true"))
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 500_000}}
    assert (await proxy.send([chat.user([image])], model="gpt-4o")).action == "forward"
    assert (await proxy.send([chat.user("word " * 100_000)], model="gpt-4o")).action == "nudge"
