"""Commands keep their order and their words, end with their turn, and count once."""

import asyncio
import time
from itertools import count
from types import SimpleNamespace

import pytest

from loopwarden.ledger import controls
from tests.support.operator import policy
from tests.support.scripts import PREFIX, Move, healthy, thoughtful
from tests.support.speakers import DIALECTS

each = pytest.mark.parametrize
WORDS = "Use the staging server."


@pytest.fixture(autouse=True)
def script(upstream):
    upstream.script = thoughtful(healthy(4))


@pytest.fixture
def backward_clock(monkeypatch):
    """The console's clock steps back two minutes whenever it is read."""
    steps = count()
    clock = SimpleNamespace(time=lambda: time.time() - 120 * next(steps))
    monkeypatch.setattr(controls, "time", clock)


@pytest.fixture
async def begun(new_agent):
    """An agent that has sent two requests, and its run."""
    await (agent := new_agent()).run(2)
    return agent, agent.runs[0]


async def effect(proxy, run, command, message=None):
    reply = await proxy.api(f"runs/{run}/commands", {"command": command, "message": message})
    return reply.body["effect"]


def told(upstream):
    return "".join(upstream.seen[-1].texts)


@each("placement", ["result", "user"])
@each("style", DIALECTS)
async def test_nudges_keep_their_order(
    proxy, upstream, operator, new_agent, style, placement, backward_clock
):
    default = f"{{base_url: $UPSTREAM, nudge_placement: {placement}}}"
    await proxy.restart(f"upstreams: {{default: {default}}}")
    await (agent := new_agent(style=style)).run(2)
    notes = [f"Note {n}." for n in range(11)]
    for note in notes:
        await operator.command(agent.runs[0], "nudge", note)
    await agent.run(1)
    await proxy.restart()
    assert await agent.run() == "Done."
    assert sorted(notes, key=told(upstream).index) == notes


@each(
    ("orders", "action"),
    [("stop resume stop", "halt"), ("resume stop resume", "forward"), ("pause resume", "forward")],
)
async def test_the_last_command_wins_whatever_the_clock_says(
    operator, begun, orders, action, backward_clock
):
    agent, run = begun
    for order in orders.split():
        await operator.command(run, order)
    await agent.run(1)
    assert agent.actions[-1] == action


async def test_a_slow_clock_can_resume_a_halt_and_stop_again(operator, begun, backward_clock):
    agent, run = begun
    for order in ("stop", "resume", "stop"):
        await operator.command(run, order)
        if await agent.run(1):
            agent.messages.pop()
    assert agent.actions[-3:] == ["halt", "forward", "halt"]


async def test_a_slow_clock_can_resume_after_a_timeout(proxy, operator, begun, backward_clock):
    agent, run = begun
    await proxy.restart(policy(holds={"timeout_s": 0.01}))
    await operator.command(run, "pause")
    assert "nobody answered" in await agent.run()
    agent.messages.pop()
    await operator.command(run, "resume")
    assert await agent.run() == "Done."


@each(("order", "again"), [("nudge", WORDS), ("nudge", None), ("stop", WORDS), ("stop", None)])
@each("is_held", [False, True])
async def test_a_double_click_is_one_command(proxy, operator, begun, order, again, is_held):
    agent, run = begun
    if is_held:
        await operator.command(run, "pause")
        running = operator.start(agent)
        await operator.hold()
        await operator.leave(running)
    await operator.command(run, order, WORDS)
    assert "already" in await effect(proxy, run, order, again)
    assert len(await operator.commands(run)) == 1


async def test_two_clicks_at_once_are_one_command(operator, begun):
    _, run = begun
    await asyncio.gather(*(operator.command(run, "nudge", WORDS) for _ in range(2)))
    assert await operator.commands(run) == ["pending"]


@each("order", ["stop", "pause"])
async def test_a_command_lapses_if_the_model_is_writing_its_answer(
    upstream, operator, begun, order
):
    agent, run = begun

    async def meanwhile(request):
        upstream.handler = None
        await operator.command(run, order)
        return await upstream.play(request)

    upstream.handler, upstream.script = meanwhile, lambda seen: Move(f"Answer {seen.steps}.")
    await agent.run()
    agent.say("And who wrote it?")
    assert await agent.run() == "Answer 3."
    assert await operator.commands(run) == ["not sent"]


async def test_one_step_lapses_if_that_step_is_the_answer(upstream, operator, begun):
    agent, run = begun
    upstream.script = lambda seen: Move(f"Answer {seen.steps}.")
    await operator.command(run, "pause")
    running = operator.start(agent)
    await operator.decide(await operator.hold(), "continue", step=True)
    await running
    agent.say("And who wrote it?")
    assert await agent.run() == "Answer 3."


async def test_a_stop_on_an_answered_run_spares_the_next_question(proxy, begun):
    agent, run = begun
    await agent.run()
    assert "does not apply to a new instruction" in await effect(proxy, run, "stop")
    agent.say("And who wrote it?")
    assert await agent.run() == "Done."


@each("go_on", ["resume", "continue"])
async def test_pausing_twice_needs_one_resumption(operator, begun, go_on):
    agent, run = begun
    await operator.command(run, "pause")
    running = operator.start(agent)
    hold = await operator.hold()
    await operator.command(run, "pause")
    await (operator.command(run, go_on) if go_on == "resume" else operator.decide(hold, go_on))
    assert await running == "Done."


@each("way", ["pause", "pause again", "resume", "continue"])
async def test_words_reach_the_model_once_with_the_request_that_waits(
    upstream, operator, begun, way
):
    agent, run = begun
    await operator.command(run, "pause", WORDS if way == "pause" else None)
    running = operator.start(agent, 1)
    hold = await operator.hold()
    await operator.preview(hold)
    if way == "continue":
        await operator.decide(hold, "continue", WORDS)
    elif way == "pause again":
        await operator.command(run, "pause", WORDS)
    if way != "continue":
        await operator.command(run, "resume", WORDS if way == "resume" else None)
    await running
    assert (upstream.seen[-1].steps, told(upstream).count(f"{PREFIX} {WORDS}")) == (2, 1)
    assert await agent.run() == "Done."
    assert told(upstream).count(WORDS) == 1


async def test_words_that_resume_a_halted_run_reach_the_model(upstream, operator, begun):
    agent, run = begun
    await operator.command(run, "stop")
    await agent.run()
    agent.messages.pop()
    await operator.command(run, "resume", WORDS)
    await agent.run(1)
    assert WORDS in told(upstream)


@each(
    "settings",
    [{"watchers": {"check_in": {"after": 1, "action": "notify"}}}, {"tools": {"ask": ["read"]}}],
    ids=["keep going", "approve"],
)
async def test_words_on_a_card_go_with_the_next_request(
    proxy, upstream, operator, new_agent, settings
):
    await proxy.restart(policy(**settings))
    upstream.script = healthy(2 if "watchers" in settings else 1)
    running = operator.start(agent := new_agent(), 2)
    if "watchers" in settings:
        await running
    await operator.decide(await operator.hold(), "continue", WORDS)
    assert (await running or await agent.run()) == "Done."
    assert told(upstream).count(WORDS) == 1


async def test_a_nudge_says_that_it_resumes_and_follows_earlier_words(
    proxy, upstream, operator, begun
):
    agent, run = begun
    await operator.command(run, "pause", "First.")
    running = operator.start(agent)
    await operator.hold()
    await operator.command(run, "pause", "Second.")
    assert "also resumes" in await effect(proxy, run, "nudge", "Third.")
    assert await running == "Done."
    words = ["First.", "Second.", "Third."]
    assert sorted(words, key=told(upstream).index) == words
