"""What a person tells a live run, and the cards of check-ins that do not wait."""

import pytest

from tests.support.agent import FORBIDDEN
from tests.support.operator import policy
from tests.support.scripts import PREFIX, healthy, thoughtful
from tests.support.speakers import DIALECTS

RETRY = "You did not use a tool in your previous response! Please retry."
dialects = pytest.mark.parametrize("style", DIALECTS)


@pytest.fixture(autouse=True)
def script(upstream):
    upstream.script = thoughtful(healthy(8))


async def begun(agent, requests=2):
    await agent.run(requests)
    return agent.runs[0]


@dialects
async def test_each_command_takes_effect_at_the_next_request(upstream, operator, agent):
    run = await begun(agent)
    await operator.command(run, "nudge", "Mind the cost.")
    await agent.run(2)
    assert [seen.nudges for seen in upstream.seen] == [0, 0, 1, 1]
    assert "Mind the cost." in upstream.seen[2].texts[-1]

    await operator.command(run, "pause")
    running = operator.start(agent, 1)
    assert (await operator.hold())["step"] == len(upstream.seen) == 4
    await operator.command(run, "resume")
    await running

    await operator.command(run, "stop", "Wrong branch.")
    assert "Wrong branch." in await agent.run()
    agent.say(RETRY)
    with pytest.raises(FORBIDDEN, match="Wrong branch"):
        await agent.run()
    assert len(upstream.seen) == 5

    await operator.command(run, "resume")
    assert await agent.run() == "Done."
    assert set(agent.runs) == {run}


async def test_a_nudge_is_not_sent_if_the_model_answers_first(upstream, operator, new_agent):
    run = await begun(agent := new_agent(), 8)

    async def slow(request):
        upstream.handler = None
        await operator.command(run, "nudge", "Hurry.")
        return await upstream.play(request)

    upstream.handler = slow
    assert await agent.run() == "Done."
    assert await operator.commands(run) == ["not sent"]
    agent.say("Thank you. Anything else?")
    await agent.run()
    assert upstream.seen[-1].nudges == 0


async def test_a_pause_that_times_out_halts(proxy, operator, new_agent):
    await proxy.restart(policy(holds={"timeout_s": 0.01}))
    await operator.command(await begun(agent := new_agent()), "pause")
    assert "nobody answered in time" in await agent.run()


async def test_a_frameworks_prompt_does_not_get_around_a_pause(upstream, operator, new_agent):
    await operator.command(await begun(agent := new_agent()), "pause")
    running = operator.start(agent)
    await operator.hold()
    await operator.leave(running)
    agent.say(RETRY)
    operator.start(agent)
    await operator.waiting(1)
    assert len(await operator.holds()) == 1
    assert len(upstream.seen) == 2


async def test_commands_survive_a_restart_and_bind_in_shadow_mode(proxy, operator, new_agent):
    await operator.command(await begun(agent := new_agent()), "stop")
    await proxy.restart(shadow=True)
    assert (await agent.run()).startswith(PREFIX)


@pytest.mark.parametrize("order", ["pause", "stop"])
async def test_resume_takes_back_a_command_and_approves_nothing(proxy, operator, new_agent, order):
    await proxy.restart(policy(watchers={"check_in": {"after": 2}}))
    run = await begun(agent := new_agent())
    await operator.command(run, order)
    await operator.command(run, "resume")
    operator.start(agent)
    hold = await operator.hold()
    assert (hold["kind"], hold["step"]) == ("check_in", 2)


async def test_check_ins_can_be_switched_on_and_off_for_one_run(operator, new_agent):
    run = await begun(agent := new_agent(), 3)
    await operator.adjust(run, check_in={"after": 1, "every": 2})
    running = operator.start(agent)
    hold = await operator.hold()
    assert hold["step"] == 3
    assert await new_agent(task="Another task.").run() == "Done."
    await operator.adjust(run, check_in=False)
    await operator.decide(hold, "continue")
    assert await running == "Done."


@pytest.mark.parametrize(("change", "step"), [({"after": 6}, 6), ({"every": 3}, 5)])
async def test_a_new_threshold_says_when_to_ask_next(proxy, operator, new_agent, change, step):
    await proxy.restart(policy(watchers={"check_in": {"after": 2}}))
    operator.start(new_agent())
    hold = await operator.hold()
    await operator.adjust(hold["run"], check_in=change)
    await operator.decide(hold, "continue")
    assert (await operator.hold())["step"] == step


async def test_a_new_action_waits_for_the_next_check_in(proxy, operator, new_agent):
    await proxy.restart(policy(watchers={"check_in": {"after": 1, "every": 4, "action": "notify"}}))
    run = await begun(agent := new_agent(), 3)
    await operator.adjust(run, check_in={"action": "nudge"})
    await agent.run()
    assert [step for step, action in enumerate(agent.actions) if action == "nudge"] == [5]


async def test_a_runs_budget_can_be_raised(proxy, operator, new_agent):
    await proxy.restart(policy(watchers={"budget": {"rounds": 3}}))
    run = await begun(agent := new_agent())
    await operator.adjust(run, budget={"rounds": 20})
    assert await agent.run() == "Done."


async def test_a_turn_has_one_card_which_closes_and_says_why(proxy, operator, new_agent):
    await proxy.restart(policy(watchers={"check_in": {"after": 2, "every": 4, "action": "notify"}}))
    await (agent := new_agent()).run(7)
    (card,) = await operator.holds()
    assert (card["calls"], card["last_tools"]) == (6, ["read"] * 5)
    assert await agent.run() == "Done."
    assert await operator.holds() == []
    assert b"The model has answered" in (await operator.decide(card, "stop")).raw


async def test_a_turns_check_ins_share_a_card_and_no_id(proxy, operator, new_agent):
    await proxy.restart(policy(watchers={"check_in": {"after": 2, "every": 2, "action": "notify"}}))
    await (agent := new_agent()).run(3)
    first = await operator.hold()
    await agent.run(2)
    second = await operator.hold()
    agent.say("Now the appendix.")
    await agent.run(3)
    assert first["id"] != second["id"]
    assert first["card"] == second["card"] != (await operator.hold())["card"]


@pytest.mark.parametrize(
    ("decision", "action"), [("continue", "forward"), ("nudge", "nudge"), ("stop", "halt")]
)
async def test_a_cards_buttons_act_on_the_next_request(
    proxy, operator, new_agent, decision, action
):
    await proxy.restart(policy(watchers={"check_in": {"after": 2, "action": "notify"}}))
    await (agent := new_agent()).run(3)
    await operator.decide(await operator.hold(), decision)
    await agent.run(1)
    assert agent.actions[-2:] == ["notify", action]


async def test_changing_check_ins_does_not_lift_a_spent_budget(proxy, operator, new_agent):
    await proxy.restart(policy(watchers={"budget": {"rounds": 2}}, halt={"form": "error"}))
    run = await begun(agent := new_agent())
    with pytest.raises(FORBIDDEN):
        await agent.run(1)
    await operator.adjust(run, check_in=True)
    with pytest.raises(FORBIDDEN, match="budget"):
        await agent.run(1)
