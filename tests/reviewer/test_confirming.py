"""The reviewer is asked before a rule's halt."""

import asyncio

import pytest

from tests.support import chat
from tests.support.judge import GUIDANCE, verdict

CONFIRMING = {"every": 1000, "confirm_halts": True}


@pytest.fixture
async def halts_at(proxy):
    """The step at which the rules alone halt a loop."""
    return len(await proxy.send_each(chat.loop(20), key="another-dummy")) - 1


@pytest.mark.parametrize(
    ("said", "action"),
    [
        (verdict("problem"), "halt"),
        (verdict("concern"), "nudge"),
        (verdict("ok"), "forward"),
        ("Who can say?", "halt"),
    ],
    ids=["problem", "concern", "ok", "nonsense"],
)
async def test_its_answer_decides_and_a_resend_agrees(
    proxy, upstream, judge, halts_at, said, action
):
    judge.says(said)
    await judge.appoint(**CONFIRMING)
    await proxy.send_each(chat.loop(halts_at - 1))
    copies = await asyncio.gather(*(proxy.send(chat.loop(halts_at)) for _ in range(3)))
    assert "halt" in judge.transcript[-1]["finding"]
    await proxy.restart()
    assert [one.action for one in (*copies, await proxy.send(chat.loop(halts_at)))] == [action] * 4
    assert (GUIDANCE.encode() in upstream.last.raw) == (action == "nudge")
    after = await proxy.send(chat.loop(halts_at + 1))
    assert (after.action == "halt") == (action == "halt")
    assert len(judge.asked) == 1


async def test_with_no_answer_in_time_the_halt_stands(proxy, judge, halts_at):
    go = judge.waits()
    await judge.appoint(**CONFIRMING, confirm_timeout_s=0.1)
    assert len(await proxy.send_each(chat.loop(20))) == halts_at + 1
    go.set()
    await judge.has_finished()
    assert (await proxy.send(chat.loop(halts_at))).action == "halt"


async def test_a_lenient_reviewer_cannot_keep_a_loop_going_for_ever(proxy, judge):
    await judge.appoint(**CONFIRMING, max_reviews=2)
    assert (await proxy.send_each(chat.loop(60)))[-1].action == "halt"
    assert len(judge.asked) == 2


async def test_a_spent_budget_is_not_put_to_the_reviewer(proxy, judge):
    reviewer = {"upstream": "judge", "model": "small", **CONFIRMING}
    await judge.appoint(policy={"watchers": {"reviewer": reviewer, "budget": {"rounds": 2}}})
    assert (await proxy.send_each(chat.loop(2)))[-1].action == "halt"
    assert not judge.asked
