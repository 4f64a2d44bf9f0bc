"""The seconds between a reply and the next request reach the fold, the same on every replica."""

import asyncio

import pytest

from loopwarden.dialects.bodies import Unreadable
from loopwarden.replay.judging import Replayer
from loopwarden.supervision.supervisor import Supervisor
from tests.support import scripts
from tests.support.chat import user
from tests.support.transcripts import did, policy, transcript

GAPS = [0.34, 1.0, 1.99, 10.0, 61.5, 4000]
ROUNDED = [0.3, 1.0, 1.9, 10.0, 61.0, 3834.0]


@pytest.fixture
def folded(monkeypatch):
    """By a step's number, the seconds that any supervisor has been given with its entries."""
    given, fold = {}, Supervisor.fold

    def note(self, entry, seconds=None):
        given.setdefault(entry.step, set()).add(seconds)
        fold(self, entry, seconds)

    monkeypatch.setattr(Supervisor, "fold", note)
    return given


def by_step(gaps):
    return {step: {gap} for step, gap in enumerate([None, *gaps])}


def reads(count):
    return [did("read", f"Chapter {n} is about topic {n}.", page=n) for n in range(count)]


def slow_model(upstream, clock):
    def script(seen):
        clock.advance(30)
        return scripts.healthy(len(GAPS))(seen)

    upstream.script = script


async def test_the_tools_time_counts_and_the_models_does_not(proxy, upstream, agent, folded):
    slow_model(upstream, proxy.clock)
    for step, gap in enumerate(GAPS):
        await agent.run(1)
        if step % 3 == 2:
            await proxy.restart()
        proxy.clock.advance(gap)
    assert await agent.run(1) == "Done."
    assert folded == by_step(ROUNDED)


async def test_replicas_fold_the_same_gaps(fleet, upstream, folded):
    await fleet.start()
    slow_model(upstream, fleet.clock)
    agent = fleet.agent()
    for gap in GAPS:
        await agent.run(1)
        fleet.clock.advance(gap)
    assert await agent.run(1) == "Done."
    assert folded == by_step(ROUNDED)


async def test_a_resend_changes_no_gap_and_a_skipped_step_has_none(proxy, folded):
    steps = reads(4)
    steps[1].append(user("Mind the index, too."))
    for count, gap in [(0, 0), (1, 2), (1, 50), (2, 3), (4, 7)]:
        proxy.clock.advance(gap)
        await proxy.send(transcript(*steps[:count]))
    await proxy.restart()
    await proxy.send(transcript(*steps))
    assert folded == by_step([2.0, 3.0, None, None])


async def test_time_in_a_hold_does_not_count(proxy, folded):
    await proxy.restart("policies: {default: {watchers: {check_in: {after: 1, action: ask}}}}")
    steps = reads(2)
    await proxy.send(transcript())
    held = asyncio.create_task(proxy.send(transcript(steps[0])))
    hold = await proxy.next_hold()
    proxy.clock.advance(90)
    await proxy.api(f"holds/{hold['id']}", {"decision": "continue"})
    await held
    proxy.clock.advance(2)
    await proxy.send(transcript(*steps))
    assert folded == by_step([0.0, 2.0])


def replay(gaps):
    Replayer(policy(), print).judge({"messages": transcript(*reads(len(GAPS))), "gaps": gaps})


def test_replay_rounds_as_the_proxy_does(folded):
    replay([None, *GAPS[1:]])
    assert folded == by_step([None, *ROUNDED[1:]])


@pytest.mark.parametrize(
    ("gaps", "cause"),
    [
        ("slow", "must be a list"),
        ([1, 2], "one item for each step: 6, not 2"),
        ([1, -1, 1, 1, 1, 1], "gap of step 2"),
        ([1, 1, "1", 1, 1, 1], "gap of step 3"),
        ([1, 1, 1, True, 1, 1], "gap of step 4"),
    ],
)
def test_replay_names_a_bad_gap(gaps, cause):
    with pytest.raises(Unreadable, match=cause):
        replay(gaps)
