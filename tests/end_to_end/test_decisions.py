"""What a decision covers, and what people and the model are told of it."""

import asyncio

import pytest

from tests.support import chat
from tests.support.operator import policy
from tests.support.proxy import eventually
from tests.support.scripts import Call, Move, call, healthy
from tests.support.speakers import DIALECTS

each = pytest.mark.parametrize
ASK = {"tools": {"ask": ["refund"]}}
BREAK = {"breakpoints": {"after": ["read"]}}


def refunds(times):
    return lambda seen: call("refund", usd=seen.steps) if seen.steps < times else Move("Done.")


async def test_a_breakpoint_binds_on_the_step_of_a_check_in(proxy, upstream, new_agent):
    check_in = {"check_in": {"after": 1, "priority": 5}}
    await proxy.restart(policy(watchers=check_in, holds={"timeout_s": 0.01}, **BREAK))
    upstream.script = healthy(1)
    assert "which is a breakpoint, and nobody answered" in await new_agent().run()


@each("style", DIALECTS)
async def test_editing_one_word_of_a_long_result_keeps_the_rest(
    proxy, upstream, operator, new_agent, style
):
    await proxy.restart(policy(**BREAK))
    upstream.script, result = healthy(1), "Red. " + "".join(f"Zoë {n:05}\n" for n in range(19_000))
    running = operator.start(new_agent(style=style, tools=lambda asked: result))
    for old, new in (("Red", "Amber"), ("Amber", "Green")):
        hold = await operator.hold()
        await operator.edit(hold, 0, hold["shown"][0]["result"].replace(old, new))
    await operator.decide(hold, "continue")
    await running
    is_whole = upstream.seen[-1].texts[-1] == result.replace("Red", "Green")
    assert is_whole


async def test_a_result_too_long_to_keep_is_replaced_whole_or_not_at_all(
    proxy, upstream, operator, new_agent
):
    await proxy.restart(policy(**BREAK))
    upstream.script = healthy(1)
    running = operator.start(new_agent(tools=lambda asked: "word " * 240_000))
    hold = await operator.hold()
    refusal = await operator.edit(hold, 0, hold["shown"][0]["result"][1:])
    assert refusal.status == 400 and b"too long to edit in part" in refusal.raw
    await operator.edit(hold, 0, "Short.")
    await operator.decide(hold, "continue")
    await running
    assert upstream.seen[-1].texts[-1] == "Short."


async def test_a_persons_refusals_are_called_theirs_and_halt_nothing(
    proxy, upstream, operator, new_agent
):
    await proxy.restart(policy(**ASK))
    upstream.script = refunds(5)
    running = operator.start(new_agent())
    for _ in range(5):
        await operator.decide(hold := await operator.hold(), "refuse")
    assert await running == "Done."
    findings = (await proxy.api(f"runs/{hold['run']}")).body["findings"]
    vetoes = [one["reason"] for one in findings if one["action"] == "veto"]
    assert vetoes == ["A person refused this call of `refund`."] * 5
    assert vetoes[0] in upstream.seen[-1].texts[-1] and "policy" not in upstream.seen[-1].texts[-1]


async def test_approvals_that_nobody_answers_still_end_in_a_halt(proxy, upstream, new_agent):
    await proxy.restart(policy(holds={"timeout_s": 0.01}, **ASK))
    upstream.script = refunds(9)
    assert "nobody answered in time, and 4 replies in a row" in await new_agent().run()


async def test_an_unlisted_keys_first_request_is_told_why_nobody_was_asked(proxy):
    await proxy.restart(policy(breakpoints={"on_error": True}))
    halt = await proxy.send(chat.loop(1))
    assert halt.action == "halt"
    assert b"nobody could be asked, because this key is not listed" in halt.raw


@each(
    ("settings", "first", "words"),
    [
        (ASK, "approve", "admin approved the call, so the agent was allowed to run it."),
        (ASK, "refuse", "The call did not run: admin refused it."),
        (ASK, "stop", "The call did not run: admin stopped the run."),
        (ASK, None, "Nobody answered in time, so the call did not run."),
        (BREAK, "nudge", "admin nudged the model and let the run go on."),
        (BREAK, None, "Nobody answered in time, so the run was halted."),
    ],
)
async def test_a_late_decision_is_told_what_happened(
    proxy, upstream, operator, new_agent, settings, first, words
):
    await proxy.restart(policy(holds={"timeout_s": 60 if first else 0.01}, **settings))
    upstream.script = refunds(1) if settings is ASK else healthy(1)
    running = operator.start(agent := new_agent())
    if first:
        await operator.decide(await operator.hold(), first)
    await running
    (hold,) = (await proxy.api(f"runs/{agent.runs[0]}")).body["holds"]
    late = await operator.decide(hold, "continue", "Too late for words.", step=True)
    assert late.status == 409
    assert late.body["error"]["message"] == f"Too late: this is already decided. {words}"
    assert await operator.commands(hold["run"]) == []


async def test_an_approval_names_every_call_that_it_releases(proxy, upstream, operator, new_agent):
    await proxy.restart(policy(**ASK))
    calls = (Call("refund", {"usd": 5}), Call("email"), Call("refund", {"usd": 9000}))
    upstream.script = lambda seen: Move(calls=calls)
    operator.start(new_agent())
    reason = (await operator.hold())["reason"]
    assert "releases all 3 calls of this reply (`refund` 2 times, `email`)" in reason


@each("stream", [False, True])
async def test_a_failed_preview_gives_the_providers_reason(
    proxy, upstream, operator, new_agent, stream
):
    await proxy.restart(policy(**BREAK))
    upstream.script = healthy(1)
    operator.start(new_agent(stream=stream))
    hold = await operator.hold()
    upstream.answer_with(status=400, text='{"error": {"message": "The prompt is too long."}}')
    assert (await operator.preview(hold))["error"].endswith("400. The prompt is too long.")


async def test_continuing_during_a_preview_is_no_error(proxy, upstream, operator, new_agent):
    await proxy.restart(policy(**BREAK))
    upstream.script = healthy(1)
    running = operator.start(new_agent())
    hold = await operator.hold()

    async def never(request):
        upstream.handler = None
        await asyncio.Event().wait()

    async def is_asked():
        return upstream.handler is None

    upstream.handler = never
    previewing = operator.spawn(proxy.api(f"holds/{hold['id']}/preview", {}))
    await eventually(is_asked)
    await operator.decide(hold, "continue")
    answer = await previewing
    assert (answer.status, answer.body["preview"], answer.body["decided"]) == (200, None, True)
    assert await running == "Done."
